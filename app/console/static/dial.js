// The slider holds the value, so the keyboard works and the form does without this script.
const form = document.getElementById("dial");
const curve = document.getElementById("curve");
const slider = form.elements.percent;
const stops = JSON.parse(form.dataset.stops);

// Moves the handle to the slider's stop, and writes that stop's figures.
function showStop() {
  const stop = stops[slider.value];
  const handle = document.getElementById("handle");
  const rule = document.getElementById("rule");
  handle.setAttribute("cx", `${stop.x}%`);
  handle.setAttribute("cy", `${stop.y}%`);
  rule.setAttribute("x1", `${stop.x}%`);
  rule.setAttribute("x2", `${stop.x}%`);
  for (const figure of form.querySelectorAll("[data-shows]")) {
    figure.textContent = stop[figure.dataset.shows];
  }
  slider.setAttribute("aria-valuetext", `reject rate ${stop.rejected}, error ${stop.error}`);
}

// Moves the slider to the stop that is nearest to the pointer.
function followPointer(event) {
  const box = curve.getBoundingClientRect();
  const x = (100 * (event.clientX - box.left)) / box.width;
  const distances = stops.map((stop) => Math.abs(stop.x - x));
  slider.value = distances.indexOf(Math.min(...distances));
  showStop();
}

curve.addEventListener("pointerdown", (event) => {
  curve.setPointerCapture(event.pointerId);
  followPointer(event);
});
curve.addEventListener("pointermove", (event) => {
  if (curve.hasPointerCapture(event.pointerId)) followPointer(event);
});
slider.addEventListener("input", showStop);
showStop();
