/** Where an answer's value comes from: its cells are highlighted, and a panel lists them with its inputs. */

import { Cell, isCodeCellModel } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";

import { Calls } from "./calls";
import { asRecord, goTo, isAnswer, ours } from "./cells";
import { Document } from "./document";
import { button, element } from "./dom";
import { Notices } from "./notices";
import { Origin } from "./protocol";

/** The second half of a double click, which edits the answer, comes within this time. */
const DOUBLE_CLICK_MS = 350;
const WORD = /[\p{L}\p{N}]/u;

/** The range's start and end in the text of `node`. */
function offsetsIn(node: Element, range: Range): [number, number] {
  const before = new Range();
  before.selectNodeContents(node);
  before.setEnd(range.startContainer, range.startOffset);
  return [before.toString().length, before.toString().length + range.toString().length];
}

/** Where `value` stands in `text`, other than as a part of a longer word or number. */
function placesOf(value: string, text: string): number[] {
  const places = [];
  for (let at = text.indexOf(value); value && at >= 0; at = text.indexOf(value, at + 1)) {
    const [before, after] = [text.slice(Math.max(at - 2, 0), at), text.slice(at + value.length, at + value.length + 2)];
    const inNumber = (/^\d/.test(value) && /\d[.,]$/.test(before)) || (/\d$/.test(value) && /^[.,]\d/.test(after));
    if (!inNumber && !(WORD.test(before.slice(-1)) && WORD.test(value[0])) && !/^\d/.test(after)) {
      places.push(at);
    }
  }
  return places;
}

/** The keys of the fields at the selection. An output has the text of each field, but not its place. */
function selectedKeys(cell: Cell, target: Element): string[] {
  const child = target.closest(".jp-OutputArea-child");
  const node = child?.querySelector(".jp-OutputArea-output");
  if (!child || !node?.contains(target) || !isCodeCellModel(cell.model)) {
    return [];
  }
  const index = [...cell.node.querySelectorAll(".jp-OutputArea-child")].indexOf(child);
  const { field, fields } = asRecord(cell.model.outputs.get(index)?.metadata.modelnb);
  if (typeof field === "string") {
    return [field];
  }
  const selection = getSelection();
  if (!selection?.rangeCount || !node.contains(selection.getRangeAt(0).startContainer)) {
    return [];
  }
  const [start, end] = offsetsIn(node, selection.getRangeAt(0));
  const text = node.textContent ?? "";
  const hit = Object.entries(asRecord(fields)).filter(([, value]) =>
    placesOf(String(value), text).some((at) => at <= end && start <= at + String(value).length),
  );
  return hit.map(([key]) => key);
}

/** One view's panel. It stands outside the cells, so that it stays in sight when one of its links is followed. */
export class Origins {
  private panel: HTMLElement | null = null;
  private highlighted: Cell[] = [];
  private timer: number | undefined;
  /** Counts the requests, so that a late result of an earlier one is dropped. */
  private requests = 0;
  /** The code that the panel is about, or null while none is open or asked for. */
  private code: string | null = null;

  constructor(
    private readonly view: NotebookPanel,
    private readonly document: Document,
    private readonly calls: Calls,
    private readonly notices: Notices,
    ended: AbortSignal,
  ) {
    const options = { capture: true, signal: ended };
    view.node.addEventListener("mouseup", (event) => this.onMouseUp(event), options);
    view.node.addEventListener("dblclick", (event) => this.isInPanel(event) || this.close(), options);
    view.node.addEventListener("keydown", ({ key }) => key === "Escape" && this.close(), options);
    document.edited.connect(this.closeIfOutdated, this);
    ended.addEventListener("abort", () => {
      document.edited.disconnect(this.closeIfOutdated, this);
      this.close();
    });
  }

  /** Shows the fields with these keys. Without keys it shows the first, and takes the focus. */
  async show(cell: Cell, keys?: readonly string[]): Promise<void> {
    const request = ++this.requests;
    this.code = this.presentCode();
    try {
      const notebook = this.document.sources(cell.model.id);
      const origins = await this.calls.make<Origin[]>({ name: "explain", notebook, cell: cell.model.id });
      const chosen = origins.filter(({ key }) => keys?.includes(key) ?? true);
      if (request === this.requests && chosen.length) {
        this.open(cell, origins, keys ? chosen : chosen.slice(0, 1), !keys);
      } else if (!keys && !chosen.length) {
        this.notices.info("This answer has no computed value.");
      }
    } catch (error) {
      this.notices.info((error as Error).message);
    }
  }

  readonly close = (): void => {
    this.requests++;
    this.code = null;
    clearTimeout(this.timer);
    this.highlight([]);
    if (this.panel?.contains(window.document.activeElement)) {
      this.view.content.activeCell?.node.focus({ preventScroll: true });
    }
    this.panel?.remove();
    this.panel = null;
  };

  /** A proof in the background edits the header and the metadata, which changes no origin. */
  private presentCode(): string {
    const cells = [...this.document.model.cells].filter((cell) => cell.type === "code" && ours(cell).role !== "header");
    return JSON.stringify(cells.map((cell) => cell.sharedModel.getSource()));
  }

  private readonly closeIfOutdated = (): void => {
    if (this.code !== null && this.code !== this.presentCode()) {
      this.close();
    }
  };

  private isInPanel({ target }: Event): boolean {
    return target instanceof Node && this.panel?.contains(target) === true;
  }

  private onMouseUp({ target, button, detail }: MouseEvent): void {
    clearTimeout(this.timer);
    if (button !== 0 || detail > 1 || !(target instanceof Element) || !target.closest(".jp-OutputArea")) {
      return;
    }
    const cell = this.view.content.widgets.find(({ node }) => node.contains(target));
    if (cell && isAnswer(cell.model)) {
      // A click inside a selection clears that only after this event.
      this.timer = window.setTimeout(() => {
        const keys = selectedKeys(cell, target);
        return keys.length ? this.show(cell, keys) : this.close();
      }, DOUBLE_CLICK_MS);
    }
  }

  /** Several fields are `chosen` if the selection covers them, or if they have the same text. */
  private open(answer: Cell, origins: readonly Origin[], chosen: readonly Origin[], takesFocus: boolean): void {
    this.close();
    this.code = this.presentCode();
    const options = origins.map(({ key, value }) => new Option(value === null ? key : `${value} · ${key}`));
    const choice = element("select", "", ...options);
    choice.ariaLabel = "Value";
    choice.selectedIndex = origins.indexOf(chosen[0]);
    const list = element("dl", "");
    const fill = (each: readonly Origin[]) => list.replaceChildren(...this.rowsOf(each, answer));
    choice.addEventListener("change", () => fill([origins[choice.selectedIndex]]));
    fill(chosen);
    const head = element("div", "Origins-head", choice, button("Origins-close", "Close", this.close));
    this.panel = element("section", "Origins", head, list);
    this.panel.ariaLabel = "Where this value comes from";
    this.view.node.append(this.panel);
    if (takesFocus) {
      choice.focus();
    }
  }

  private rowsOf(origins: readonly Origin[], answer: Cell): HTMLElement[] {
    const all = (part: "cells" | "columns" | "files" | "parameters") => [
      ...new Set(origins.flatMap((each) => each[part])),
    ];
    const ids = all("cells");
    const cells = this.view.content.widgets.filter(({ model }) => ids.includes(model.id));
    this.highlight(cells);
    const naming = (name: string) => cells.filter(({ model }) => model.sharedModel.getSource().includes(name));
    const loader = cells.find(({ model }) => ours(model).role === "loader");
    // A column is best seen where it was last used, and a file or a parameter where it is first named.
    const rows: Record<string, (HTMLElement | string)[]> = {
      Values: origins.length > 1 ? [origins.map(({ key }) => key).join(", ")] : [],
      Cells: cells.map((cell) => this.link(this.labelOf(cell), cell)),
      Columns: all("columns").map((name) => this.link(name, naming(name).at(-1) ?? loader ?? answer)),
      Files: all("files").map((name) => this.link(name, naming(name)[0] ?? loader ?? cells[0] ?? answer)),
      Parameters: all("parameters").map((name) => this.link(name, naming(name)[0] ?? answer)),
    };
    return Object.entries(rows)
      .filter(([title, items]) => items.length || title === "Cells")
      .flatMap(([title, items]) => [
        element("dt", "", title),
        element("dd", `Origins-${title.toLowerCase()}`, ...(items.length ? items : ["Only the answer itself"])),
      ]);
  }

  private labelOf({ model }: Cell): string {
    const lines = model.sharedModel.getSource().split("\n");
    const line = lines.find((each) => /^\s*(?!import |from )[^\s#]/.test(each)) ?? lines[0];
    return `${this.document.indexOf(model.id)! + 1}: ${ours(model).role === "parameters" ? "the parameters" : line}`;
  }

  private link(label: string, { model }: Cell): HTMLElement {
    const node = button("Origins-link", label, () => goTo(this.view, model.id, false));
    node.title = label;
    return node;
  }

  private highlight(cells: Cell[]): void {
    this.highlighted.forEach(({ node }) => node.classList.remove("modelnb-Origin"));
    cells.forEach(({ node }) => node.classList.add("modelnb-Origin"));
    this.highlighted = cells;
  }
}
