/** The marks on stale cells, and running those cells. The kernel decides which they are. */

import { isCodeCellModel } from "@jupyterlab/cells";
import { NotebookActions, NotebookPanel } from "@jupyterlab/notebook";
import { JSONObject } from "@lumino/coreutils";
import { Signal } from "@lumino/signaling";

import { Calls } from "./calls";
import { Document } from "./document";
import { SavedCell } from "./merge";
import { EarlierRun, StalePlan } from "./protocol";
import { Runs } from "./runs";

/** A keystroke only restarts this timer. */
const PAUSE_MS = 400;
const NOTHING: StalePlan = { stale: {}, run: [], drop: [], keep: [] };

export class StaleCells {
  readonly changed = new Signal<this, void>(this);
  plan = NOTHING;
  private earlier: EarlierRun[] = [];
  private timer: number | undefined;
  private isChecking = false;
  private isRunning = false;
  private isDisposed = false;

  constructor(
    private readonly document: Document,
    private readonly calls: Calls,
    private readonly runs: Runs,
    /** A turn's edits are halfway, so they are judged at its end. */
    private readonly isInTurn: () => boolean,
    private readonly magic: (command: string, metadata: JSONObject) => Promise<void>,
  ) {
    this.noteEarlierRuns();
    document.edited.connect(this.schedule, this);
    document.ran.connect(this.schedule, this);
  }

  get count(): number {
    return Object.keys(this.plan.stale).length;
  }

  /** A new kernel knows nothing of the results that the cells show now. */
  noteEarlierRuns(): void {
    const shown = [...this.document.model.cells].filter((cell) => isCodeCellModel(cell) && cell.executionCount);
    this.earlier = shown.map(({ id, sharedModel }) => {
      return { id, source: sharedModel.getSource(), stale: this.plan.stale[id] ?? "" };
    });
  }

  /** Nor has this kernel made the results that came from the file. `renewed` has the ids of those that are new. */
  noteRunsInFile(cells: readonly SavedCell[], renewed: ReadonlySet<string>): void {
    const known = new Map(this.earlier.filter(({ id }) => !renewed.has(id)).map((run) => [run.id, run]));
    const shown = cells.filter((cell) => cell.execution_count);
    this.earlier = shown.map(({ id, source }) => known.get(id) ?? { id, source, stale: "" });
    this.schedule();
  }

  readonly schedule = (): void => {
    clearTimeout(this.timer);
    this.timer = this.isDisposed ? undefined : window.setTimeout(() => void this.check(), PAUSE_MS);
  };

  /** Runs the stale cells and what they need, in order. Throws the kernel's error. */
  async run({ content, sessionContext }: NotebookPanel): Promise<void> {
    if (this.isRunning) {
      return;
    }
    this.isRunning = true;
    try {
      await this.runs.idle();
      const { run, drop, keep } = await this.ask();
      const cells = content.widgets.filter(({ model }) => run.includes(model.id));
      if (drop.length || keep.length) {
        await this.magic("rewind", { cellId: run[0], drop, keep });
      }
      await NotebookActions.runCells(content, cells, sessionContext);
      if (keep.length) {
        // After an error, the kernel aborts the requests that are still on their way.
        await this.runs.idle();
        await this.magic("put_back", {});
      }
    } finally {
      this.isRunning = false;
      this.schedule();
    }
  }

  /** Gives each cell's reason to the style sheet. */
  readonly mark = (): void => {
    const reasons = new Map(Object.entries(this.plan.stale));
    for (const { model, node } of [...this.document.views].flatMap((view) => view.content.widgets)) {
      const reason = reasons.get(model.id);
      if (reason === undefined) {
        delete node.dataset.modelnbStale;
      } else if (node.dataset.modelnbStale !== reason) {
        node.dataset.modelnbStale = reason;
      }
    }
  };

  dispose(): void {
    this.isDisposed = true;
    clearTimeout(this.timer);
    Signal.clearData(this);
  }

  private ask(): Promise<StalePlan> {
    return this.calls.make({ name: "stale", notebook: this.document.sources(), earlier: this.earlier });
  }

  private async check(): Promise<void> {
    if (this.isChecking) {
      return this.schedule();
    }
    if (this.isInTurn()) {
      return;
    }
    this.isChecking = true;
    // If the connection is lost, the marks stay until it is back.
    this.plan = await this.ask().catch(() => this.plan);
    this.isChecking = false;
    this.mark();
    this.changed.emit();
  }
}
