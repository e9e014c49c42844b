/** An element with a class of ours. Strings become text nodes, never HTML. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  name: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  if (name) {
    node.className = `modelnb-${name}`;
  }
  node.append(...children);
  return node;
}

export function button(name: string, label: string, onClick: (event: MouseEvent) => void): HTMLButtonElement {
  const node = element("button", name, label);
  node.type = "button";
  node.addEventListener("click", onClick);
  return node;
}

export function input(name: string, placeholder: string, type = "text"): HTMLInputElement {
  const node = element("input", "");
  node.className = "jp-mod-styled";
  return Object.assign(node, { name, placeholder, type, spellcheck: false, autocomplete: "off" });
}
