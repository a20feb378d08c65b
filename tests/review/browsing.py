"""What a user does in a browser."""

from tests.servers import KEY


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def click(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def decide(page, name):
    """On Try, where an answer or an error appears in place."""
    page.evaluate("document.getElementById('messages').append(document.createElement('wbr'))")
    page.get_by_role("button", name=name, exact=True).click()
    page.wait_for_selector("#messages wbr", state="detached")


def sign_in(page, url, key=KEY):
    """By keyboard."""
    page.goto(url)
    page.wait_for_selector(":focus[name=key]")
    page.keyboard.insert_text(key)
    press(page, "Enter")


def said(page):
    return page.inner_text("#messages").strip()
