// Builds the page from its data.
import { ComparePage } from "./compare_page.js";
import { element } from "./dom.js";
import { RunPage } from "./run_page.js";
import { redrawAll } from "./surface.js";

const pageData = JSON.parse(document.getElementById("data").textContent);
const page = pageData.comparison ? new ComparePage(pageData) : new RunPage(pageData);
const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(isDark) {
  root.dataset.theme = isDark ? "dark" : "light";
  redrawAll();
}

const switchTheme = () => setTheme(root.dataset.theme !== "dark");
const banner = element(
  "nav",
  {},
  element("b", {}, "laptime"),
  element("button", { onclick: switchTheme }, "Light or dark"),
);
document.querySelector("main").append(banner, ...page.parts.flat().filter(Boolean));
prefersDark.onchange = () => setTheme(prefersDark.matches);
root.dataset.theme = prefersDark.matches ? "dark" : "light";
page.start();
redrawAll();
root.dataset.ready = performance.now();
