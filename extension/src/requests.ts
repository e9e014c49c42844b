import { Approval } from "./approval";
import { chooseModel, confirm } from "./dialogs";
import { Document } from "./document";
import { Decision, Request, Status, Step, ToKernel } from "./protocol";

/** Answers what the kernel asks of the document or the user. */
export class Requests {
  approval: Approval | null = null;
  private readonly open = new Map<number, AbortController>();
  private lastResponse: (ToKernel & { type: "response" }) | null = null;

  constructor(
    private readonly document: Document,
    private readonly send: (message: ToKernel) => void,
    private readonly approves: () => boolean,
    private readonly status: () => Status | null,
  ) {}

  async answer(request: Request): Promise<void> {
    const { id } = request;
    // After a reconnection a request comes again, and the user is not asked twice.
    if (this.lastResponse?.id === id) {
      return this.send(this.lastResponse);
    }
    if (this.open.has(id)) {
      return;
    }
    const control = new AbortController();
    this.open.set(id, control);
    const value = await this.valueFor(request, control.signal);
    if (!control.signal.aborted) {
      this.open.delete(id);
      this.lastResponse = { type: "response", id, value };
      this.send(this.lastResponse);
    }
  }

  withdraw(id: number): void {
    if (this.lastResponse?.id === id) {
      this.lastResponse = null;
    }
    this.open.get(id)?.abort();
    this.open.delete(id);
  }

  withdrawAll(): void {
    [...this.open.keys()].forEach((id) => this.withdraw(id));
    this.lastResponse = null;
  }

  /** Also called when a view closes, since it may have held the control. */
  showApproval(): void {
    if (this.document.view) {
      this.approval?.showIn(this.document.view);
    }
  }

  private async valueFor(request: Request, withdrawn: AbortSignal): Promise<unknown> {
    switch (request.kind) {
      case "snapshot":
        return this.document.cell(request.cell)
          ? { notebook: this.document.snapshot(), approve: this.approves() }
          : null;
      case "approval":
        return this.approve(request, withdrawn);
      case "confirm":
        return confirm(request, withdrawn);
      case "model":
        return chooseModel(this.status(), withdrawn);
    }
  }

  private approve(step: Step, withdrawn: AbortSignal): Promise<Decision | null> {
    return new Promise((resolve) => {
      const end = (decision: Decision | null) => {
        approval.close(this.document.view);
        this.approval = null;
        resolve(decision);
      };
      const approval = (this.approval = new Approval(step, end));
      withdrawn.addEventListener("abort", () => end(null));
      this.showApproval();
    });
  }
}
