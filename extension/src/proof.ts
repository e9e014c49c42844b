import { Signal } from "@lumino/signaling";

import { asRecord, ours } from "./cells";
import { Document } from "./document";
import { Editor } from "./edits";
import { ToKernel, Verdict } from "./protocol";

const STORED_VERDICTS = ["reproduced", "differs", "failed", "unverified"] as const;
const NO_VERDICT: Verdict = { verdict: "unverified", reason: "No clean run has checked this notebook." };
const RAN = "A cell has run since this verdict.";
const RUNNING: Verdict = { verdict: "running", reason: "A clean run is under way. The Stop button ends it." };

function storedVerdict(document: Document): Verdict | null {
  const { verdict, causes, reason } = asRecord(ours(document.model).verdict);
  const known = STORED_VERDICTS.find((each) => each === verdict);
  if (!known) {
    return null;
  }
  return {
    verdict: known,
    causes: Array.isArray(causes) ? causes.filter((cause) => typeof cause === "string") : [],
    reason: typeof reason === "string" ? reason : "",
  };
}

/** The last verdict, and whether it still holds for the document. */
export class Proof {
  readonly changed = new Signal<this, void>(this);
  /** Why the verdict may no longer hold, or null. */
  whyStale: string | null = null;
  private isClaim = false;
  private last = NO_VERDICT;
  private phase: "none" | "requested" | "running" | "judged" = "none";
  /** What the verdict or the run is about. Null after an edit, so that further typing costs nothing. */
  private covered: string | null = null;
  /** Whether a cell has run since the last request for a proof. That proof goes on, since it also pins the notebook. */
  private hasRun = false;

  constructor(
    private readonly document: Document,
    private readonly editor: Editor,
    private readonly send: (message: ToKernel) => void,
  ) {
    this.readStored();
  }

  get result(): Verdict {
    return this.phase === "running" ? RUNNING : this.last;
  }

  get state(): "fresh" | "stale" | "claim" {
    return this.whyStale !== null ? "stale" : this.isClaim ? "claim" : "fresh";
  }

  private get isUnderWay(): boolean {
    return this.phase === "requested" || this.phase === "running";
  }

  verify(auto: boolean): void {
    this.phase = "requested";
    this.hasRun = false;
    this.covered = this.document.codeAndRecord();
    this.send({ type: "verify", notebook: this.document.snapshot(), auto });
  }

  receive(verdict: Verdict): void {
    // Otherwise it is about a run that an edit has overtaken.
    if (this.phase === "none") {
      return;
    }
    if (verdict.verdict === "running") {
      this.phase = "running";
    } else {
      this.phase = "judged";
      this.last = verdict;
      this.isClaim = false;
      this.whyStale = null;
      if (this.hasRun) {
        this.makeStale(RAN);
        this.markStoredVerdict();
      }
      this.watch();
    }
    this.changed.emit();
  }

  /** Has the kernel say when a file changes that the verdict rests on. A new kernel has to be asked again. */
  watch(): void {
    if (this.whyStale === null && this.last.verdict !== "unverified") {
      this.send({ type: "watch", notebook: this.document.outline() });
    }
  }

  /** The run will give no verdict: a turn has begun, or the kernel is gone. */
  abandon(): void {
    this.phase = "none";
    this.changed.emit();
  }

  makeStale(reason: string): void {
    if (this.whyStale === null) {
      this.whyStale = reason;
      this.changed.emit();
    }
  }

  moved(): void {
    this.overtake("The notebook has been moved since this verdict.");
  }

  cellRan(): void {
    // The first of a run's many changes is enough.
    if (!this.hasRun) {
      this.hasRun = true;
      this.makeStale(RAN);
      this.markStoredVerdict();
    }
  }

  userEdited(): void {
    if (this.covered !== null && this.covered !== this.document.codeAndRecord()) {
      this.overtake("The code has changed since this verdict.");
      this.markStoredVerdict();
    }
  }

  kernelEdited(): void {
    if (this.isUnderWay) {
      this.covered = this.document.codeAndRecord();
    } else {
      this.userEdited();
    }
  }

  /** Another program's results have come into the document, so all that is known is what its metadata claims. */
  fileChanged(): void {
    this.send({ type: "cancel_verify" });
    this.hasRun = false;
    this.readStored();
    this.abandon();
    this.watch();
  }

  private readStored(): void {
    const stored = storedVerdict(this.document);
    const isStale = !stored || asRecord(ours(this.document.model).verdict).stale === true;
    this.last = stored ?? NO_VERDICT;
    this.isClaim = stored !== null;
    this.covered = stored && this.document.codeAndRecord();
    this.whyStale = isStale ? "A cell has been edited or run since this verdict." : null;
  }

  private overtake(reason: string): void {
    this.send({ type: "cancel_verify" });
    this.covered = null;
    this.makeStale(reason);
    this.abandon();
  }

  /** So that the file reopens as stale: its digest of the code can't tell that a cell has run. */
  private markStoredVerdict(): void {
    // Later, since the document is in the middle of a change.
    queueMicrotask(() => {
      const stored = this.document.model.isDisposed ? {} : asRecord(ours(this.document.model).verdict);
      if (stored.verdict && stored.verdict !== "unverified" && !stored.stale) {
        this.editor.merge({ verdict: { ...stored, stale: true } });
      }
    });
  }
}
