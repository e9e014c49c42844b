/** The audit's findings above an answer: a button for each, and a mark once their numbers are an earlier run's. */

import { Cell } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";

import { Calls } from "./calls";
import { ours } from "./cells";
import { tell } from "./dialogs";
import { Document } from "./document";
import { button, element } from "./dom";
import { Notices } from "./notices";
import { Edit, FindingsCell, ShownFinding } from "./protocol";

const PAUSE_MS = 300;
const OUTDATED = "The code, the parameters or the answer have changed. The numbers above are those of an earlier run.";

/** Keeps the controls of a document's findings cells in step with it. */
export class Findings {
  readonly changed = new Signal<this, void>(this);
  private cells: FindingsCell[] = [];
  /** The controls in each cell's widget, and the state that they were made for. */
  private readonly shown = new Map<Cell, { node: HTMLElement; state: string }>();
  private timer: number | undefined;
  private latest = 0;
  private isAuditing = false;
  /** Each click waits for the one before, whose edits it builds on. */
  private clicks = Promise.resolve();
  /** The button that had the focus when its cell was written anew. */
  private focused: { widget: Cell; cell: string; id: string } | null = null;

  constructor(
    private readonly document: Document,
    private readonly calls: Calls,
    private readonly notices: Notices,
    private readonly apply: (edits: readonly Edit[]) => Promise<void>,
  ) {
    document.edited.connect(this.schedule, this);
    document.ran.connect(this.schedule, this);
  }

  /** Whether a finding that is not accepted moves an answer, or did in an earlier run. */
  get moveAnAnswer(): boolean {
    return this.cells.some(({ findings }) => findings.some(({ moves, accepted }) => moves && !accepted));
  }

  readonly schedule = (): void => {
    clearTimeout(this.timer);
    // A call fails when the kernel goes, and the next one asks again.
    this.timer = window.setTimeout(() => void this.refresh().catch(() => null), PAUSE_MS);
  };

  /** Saves the notebook, and shows what an audit of it finds. A second request does nothing meanwhile. */
  async audit({ context }: NotebookPanel): Promise<void> {
    if (this.isAuditing) {
      return;
    }
    this.isAuditing = true;
    try {
      await context.save();
      this.notices.info("The audit has begun. It runs the saved notebook out of sight.");
      void tell("Audit", element("pre", "Audit", await this.calls.make<string>({ name: "audit" })));
    } catch (error) {
      this.notices.error(`No audit was made. ${(error as Error).message}`);
    } finally {
      this.isAuditing = false;
    }
  }

  dispose(): void {
    clearTimeout(this.timer);
    Signal.clearData(this);
    this.latest++;
    this.show([]);
  }

  private async refresh(): Promise<void> {
    const { model } = this.document;
    const request = ++this.latest;
    const hasAny = !model.isDisposed && [...model.cells].some((cell) => ours(cell).role === "findings");
    const cells = hasAny
      ? await this.calls.make<FindingsCell[]>({ name: "findings", notebook: this.document.withFindings() })
      : [];
    if (request === this.latest) {
      this.show(cells);
      this.changed.emit();
    }
  }

  private show(cells: FindingsCell[]): void {
    this.cells = cells;
    const states = new Map(cells.flatMap((each) => this.document.widgets(each.cell).map((cell) => [cell, each])));
    for (const [widget, { node, state }] of this.shown) {
      if (JSON.stringify(states.get(widget)) !== state) {
        node.remove();
        this.shown.delete(widget);
      }
    }
    for (const [widget, state] of states) {
      if (!this.shown.has(widget)) {
        this.addControls(widget, state);
      }
    }
  }

  private addControls(widget: Cell, state: FindingsCell): void {
    const buttons = state.findings.map((finding) => this.buttonFor(widget, state, finding));
    const node = element("div", "Findings", ...(state.outdated ? [element("p", "Findings-outdated", OUTDATED)] : []));
    node.append(...buttons);
    node.role = "group";
    node.ariaLabel = "Findings of the audit";
    node.toggleAttribute(
      "data-quiet",
      state.findings.every(({ moves, accepted }) => accepted || !moves),
    );
    this.shown.set(widget, { node, state: JSON.stringify(state) });
    // A cell that has not been in sight yet still lacks its text.
    void widget.ready.then(() => {
      if (this.shown.get(widget)?.node === node) {
        widget.node.append(node);
        this.restoreFocus(widget, state, buttons);
      }
    });
  }

  private buttonFor(widget: Cell, { cell, findings }: FindingsCell, finding: ShownFinding): HTMLButtonElement {
    const { id, title, accepted } = finding;
    const hasTwin = findings.some((other) => other !== finding && other.title === title);
    const label = `${accepted ? "Undo Accept" : "Accept"}: ${title}${hasTwin ? ` (${id})` : ""}`;
    const node = button("Findings-button", label, () => {
      this.focused = { widget, cell, id };
      this.clicks = this.clicks.then(() => this.accept(id, !accepted));
    });
    node.classList.add("jp-mod-styled");
    node.title = accepted ? "Show this finding again" : "Keep this finding quiet until its facts change";
    // The notebook takes Enter and the space bar for its own commands.
    node.dataset.lmSuppressShortcuts = "true";
    return node;
  }

  private restoreFocus(widget: Cell, state: FindingsCell, buttons: HTMLButtonElement[]): void {
    const { focused } = this;
    if (focused?.cell === state.cell && focused.widget !== widget && widget.isVisible) {
      this.focused = null;
      buttons[state.findings.findIndex(({ id }) => id === focused.id)]?.focus({ preventScroll: true });
    }
  }

  private async accept(finding: string, accepted: boolean): Promise<void> {
    try {
      const notebook = this.document.withFindings();
      await this.apply(await this.calls.make<Edit[]>({ name: "accept_finding", notebook, finding, accepted }));
      await this.refresh();
    } catch (error) {
      this.notices.info((error as Error).message);
    }
  }
}
