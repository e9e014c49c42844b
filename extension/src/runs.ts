import { ISessionContext } from "@jupyterlab/apputils";
import { Cell, CodeCell } from "@jupyterlab/cells";

import { Document } from "./document";

type Future = CodeCell["outputArea"]["future"];

/** A reply that is due any moment may have been lost with the connection, and later edits wait behind it. */
const REPLY_WAIT_MS = 3000;

export function pause(milliseconds: number): Promise<false> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds, false));
}

function futuresOf(widgets: readonly Cell[]): Future[] {
  return widgets.flatMap((widget) => (widget instanceof CodeCell && widget.outputArea.future) || []);
}

/** Runs cells as JupyterLab does, and knows when they have ended. */
export class Runs {
  private readonly claims = new Map<string, Promise<boolean>>();

  constructor(
    private readonly document: Document,
    private readonly session: ISessionContext,
  ) {}

  /** Resolves to whether the cell ran to its end here. */
  async run(id: string, metadata = {}): Promise<boolean> {
    const [widget] = this.document.widgets(id);
    if (!(widget instanceof CodeCell)) {
      return false;
    }
    // It rejects when the cell is removed or the kernel restarts.
    return Boolean(await CodeCell.execute(widget, this.session, metadata).catch(() => null));
  }

  claim(id: string): void {
    this.claims.set(id, this.run(id, { modelnb_claim: true }));
  }

  /** Waits for the cell's run to end. True if it was claimed, and its outputs all came here. */
  async endClaim(id: string): Promise<boolean> {
    const claim = this.claims.get(id);
    if (!claim) {
      await this.replied(id);
      return false;
    }
    const whole = await Promise.race([claim, pause(REPLY_WAIT_MS)]);
    if (!whole) {
      this.claims.delete(id);
      futuresOf(this.document.widgets(id)).forEach((future) => future.dispose());
    }
    return whole;
  }

  async replied(id: string): Promise<void> {
    const futures = futuresOf(this.document.widgets(id));
    if (futures.length) {
      await Promise.race([Promise.allSettled(futures.map((future) => future.done)), pause(REPLY_WAIT_MS)]);
      // JupyterLab still has to note the reply in the cell.
      await pause(0);
    }
  }

  /** Resolves once no cell is running or queued. */
  async idle(): Promise<void> {
    const ended = new Set<Future>();
    for (;;) {
      const widgets = [...this.document.views].flatMap((view) => view.content.widgets);
      const futures = futuresOf(widgets).filter((future) => !ended.has(future));
      if (!futures.length) {
        return;
      }
      await Promise.allSettled(futures.map((future) => future.done));
      await pause(0);
      futures.forEach((future) => ended.add(future));
    }
  }
}
