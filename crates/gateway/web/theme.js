// Light or dark: as the system has it, until the viewer chooses.

const CHOSEN = "weir.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
system.addEventListener("change", applyTheme);

export function applyTheme() {
  const theme = localStorage.getItem(CHOSEN) ?? (system.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  dispatchEvent(new Event("themechange"));
}

export function switchTheme() {
  const toDark = document.documentElement.dataset.theme !== "dark";
  if (toDark === system.matches) localStorage.removeItem(CHOSEN);
  else localStorage.setItem(CHOSEN, toDark ? "dark" : "light");
  applyTheme();
}
