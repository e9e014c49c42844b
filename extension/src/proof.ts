import { Signal } from "@lumino/signaling";

import { asRecord, ours } from "./cells";
import { Document } from "./document";
import { ToKernel, Verdict } from "./protocol";

const STORED_VERDICTS = ["reproduced", "differs", "failed", "unverified"] as const;
const NO_VERDICT: Verdict = { verdict: "unverified", reason: "No clean run has checked this notebook." };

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
  state: "fresh" | "stale" | "claim";
  private last: Verdict;
  private phase: "none" | "requested" | "running" | "judged" = "none";
  /** The code that the verdict or the run is about. Null after an edit, so that further typing costs nothing. */
  private covered: string | null;

  constructor(
    private readonly document: Document,
    private readonly send: (message: ToKernel) => void,
  ) {
    const stored = storedVerdict(document);
    this.last = stored ?? NO_VERDICT;
    this.state = stored ? "claim" : "stale";
    this.covered = stored && document.code();
  }

  get result(): Verdict {
    return this.phase === "running" ? { verdict: "running", reason: "A clean run is under way." } : this.last;
  }

  verify(auto: boolean): void {
    this.phase = "requested";
    this.covered = this.document.code();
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
      this.state = "fresh";
    }
    this.changed.emit();
  }

  /** The run will give no verdict: a turn has begun, or the kernel is gone. */
  abandon(): void {
    this.phase = "none";
    this.changed.emit();
  }

  userEdited(): void {
    if (this.covered === null || this.covered === this.document.code()) {
      return;
    }
    this.send({ type: "cancel_verify" });
    this.covered = null;
    this.state = "stale";
    this.abandon();
  }

  kernelEdited(): void {
    if (this.phase === "none" || this.phase === "judged") {
      this.userEdited();
    } else {
      this.covered = this.document.code();
    }
  }
}
