"""What a column's name suggests about ties. This is a prior: the rows are measured as well."""

import re

from demur.core.datasets.identifiers import is_named_id, names_an_entity, words_of


def _any_word(words: str) -> re.Pattern[str]:
    """Return a pattern that finds any of `words`, parted by bars, as a whole word of a name."""
    return re.compile(rf"(?<![a-z])({words})(?![a-z])")


_PEOPLE = (
    "patient|subject|subj|participant|respondent|person|individual|customer|cust|client|user|"
    "member|account|employee|student|child|household|applicant|borrower"
)
_ORGANISATIONS = "school|firm|company|store|shop|hospital|clinic|centre|center|site|family"
_PERIODS = "year|yr|quarter|month|week|day|hour|period|wave|step"

_PERSON = re.compile(rf"(.*[_ .-])?({_PEOPLE})[_ .-]?(id|code|key|nr|no|num|number|name)?\.?")
_ORGANISATION = re.compile(rf"({_ORGANISATIONS})[_ .-]?(id|code|nr|no|num|number)?")
_PLACE_OR_KIND = _any_word(
    "(zip|zipcode|postcode|postal|plz|cep|fips|region|district|county|city|town|state|country|"
    "area|zone|location|category|type|class|brand|model)(id)?"
)
_MOMENT = _any_word("date|datetime|timestamp|unix_?time")
_PERIOD = _any_word(f"({_PERIODS})(of[a-z]*)?|time|t")
_BARE_PERIOD = re.compile(rf"({_PERIODS})([_ .-]?(id|nr|no|num|number|index|of.*))?")
# A date of origin or a length of time describes the row, and does not say when it happened.
_ORIGIN = re.compile(
    r"birth|born|geburt|naiss|nacim|nasc|buil[td]|remod|renov|founded|"
    r"(?<![a-z])(dob|bday|bdate|geb|model)(?![a-z])"
)
_SPAN = _any_word(
    "tenure|duration|surviv.*|gestat.*|age|per|since|to|(day)?of.?(year|month|week|day)"
)
_DEADLINE = re.compile(r"expir|matur|valid|due")
# The highest number of a period that starts again, as the months do each year.
_CYCLES = {"quarter": 4, "month": 12, "day": 31, "hour": 24}


def names_a_person(name: str) -> bool:
    """Say whether a name, such as `patient` or `customer_no`, is that of a person."""
    return bool(_PERSON.fullmatch(words_of(name).strip()))


def names_a_place_or_kind(name: str) -> bool:
    """Say whether a name, such as `postcode`, is of something whose values new rows will share."""
    return bool(_PLACE_OR_KIND.search(words_of(name)))


def names_an_organisation(name: str) -> bool:
    """Say whether a name, such as `school`, is of something that rows often come in groups of."""
    return bool(_ORGANISATION.fullmatch(words_of(name).strip()))


def names_an_id(name: str) -> bool:
    """Say whether a name is a plain id's, such as `patient` or `store_id`, but not `region_id`."""
    is_id = is_named_id(name) or names_an_entity(name) or names_a_person(name)
    return is_id and not names_a_place_or_kind(name)


def names_a_moment(name: str) -> bool:
    """Say whether a name has a word such as `date` or `timestamp`."""
    return bool(_MOMENT.search(words_of(name)))


def names_a_period(name: str) -> bool:
    """Say whether a name has a word such as `week` or `time`. A plural counts them, and is none."""
    return bool(_PERIOD.search(words_of(name)))


def names_only_a_period(name: str) -> bool:
    """Say whether a name is a period's and no more, like `year`, `week_no` or `week_of_sale`."""
    return bool(_BARE_PERIOD.fullmatch(words_of(name).strip()))


def names_a_calendar_unit(name: str) -> bool:
    """Say whether a name has a word such as `week`. The word `time` may well be a duration's."""
    return bool(re.search(_PERIODS, words_of(name))) and names_a_period(name)


def names_the_calendar(name: str) -> bool:
    """Say whether a name, such as `month` or `day_of_year`, is of a date or a part of one."""
    is_calendar = names_a_moment(name) or names_a_calendar_unit(name)
    return is_calendar and not _ORIGIN.search(words_of(name))


def rules_out_a_time(name: str) -> bool:
    """Say whether a name, such as `birth_date` or `hours_per_week`, cannot be the rows' time."""
    return bool(_ORIGIN.search(words_of(name)) or _SPAN.search(words_of(name)))


def names_a_deadline(name: str) -> bool:
    """Say whether a name, such as `due_date`, is of a day that was still to come."""
    return bool(_DEADLINE.search(words_of(name)))


def cycle_length(name: str) -> int:
    """Return the number after which the period in a name starts again, or 0 if it does not."""
    return max((length for unit, length in _CYCLES.items() if unit in name.lower()), default=0)
