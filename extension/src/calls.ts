import { Call, Result, ToKernel } from "./protocol";

/** What the page has asked of the kernel, and still waits for. */
export class Calls {
  private readonly waiting = new Map<number, (result: Result) => void>();
  private count = 0;

  constructor(private readonly send: (message: ToKernel) => void) {}

  /** Resolves to the call's value. Throws the kernel's error. */
  async make<Value>(call: Call): Promise<Value> {
    const id = ++this.count;
    const { value, error } = await new Promise<Result>((resolve) => {
      this.waiting.set(id, resolve);
      this.send({ type: "call", id, ...call });
    });
    if (error !== undefined) {
      throw new Error(error);
    }
    return value as Value;
  }

  receive(result: Result): void {
    this.waiting.get(result.id)?.(result);
    this.waiting.delete(result.id);
  }

  failAll(error: string): void {
    [...this.waiting.keys()].forEach((id) => this.receive({ id, error }));
  }
}
