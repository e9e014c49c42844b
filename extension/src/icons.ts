import { LabIcon } from "@jupyterlab/ui-components";

/** JupyterLab's themes colour the class `jp-icon3`. */
function icon(name: string, path: string): LabIcon {
  const svgstr =
    '<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">' +
    `<path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="${path}"/></svg>`;
  return new LabIcon({ name: `modelnb:${name}`, svgstr });
}

export const askIcon = icon("ask", "M2 3h20v15H10l-5 4v-4H2zM4 5v11h16V5zM7 7.5h10v2H7zM7 11.5h6v2H7z");
export const fixIcon = icon("fix", "M3 19L14 8l2 2L5 21zM18 1l1.3 3.7L23 6l-3.7 1.3L18 11l-1.3-3.7L13 6l3.7-1.3z");

/** An image can't follow the theme, so it has Jupyter's orange, as its neighbours in the launcher do. */
export const CARD_IMAGE = `data:image/svg+xml,${encodeURIComponent(askIcon.svgstr.replace("#616161", "#f37726"))}`;
