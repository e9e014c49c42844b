import { PathExt } from "@jupyterlab/coreutils";
import { NotebookActions, NotebookPanel } from "@jupyterlab/notebook";
import { Kernel } from "@jupyterlab/services";
import { JSONObject } from "@lumino/coreutils";
import { Signal } from "@lumino/signaling";

import { Answers } from "./answers";
import { Calls } from "./calls";
import { ours } from "./cells";
import { Channel } from "./channel";
import { confirmGrant } from "./dialogs";
import { Diffs } from "./diffs";
import { Document } from "./document";
import { Editor } from "./edits";
import { Findings } from "./findings";
import { Follower } from "./follower";
import { SavedCell } from "./merge";
import { Notices } from "./notices";
import { Proof } from "./proof";
import { Edit, Filled, FromKernel, Status, ToKernel } from "./protocol";
import { Requests } from "./requests";
import { Runs } from "./runs";
import { StaleCells } from "./stale";

const ACCEPTED = "The present inputs are the new normal. Run the cells to update their outputs.";
const INTERRUPTED = "The connection to the kernel was interrupted. Try again.";
const CHANGED = "The answer's cell was changed meanwhile. Fill your text in again to replace what it says now.";

/** Joins one document to its kernel. All views of the document share it. */
export class Controller {
  readonly statusChanged = new Signal<this, void>(this);
  readonly document: Document;
  readonly runs: Runs;
  readonly proof: Proof;
  readonly requests: Requests;
  readonly calls: Calls;
  readonly answers: Answers;
  readonly notices: Notices;
  readonly stale: StaleCells;
  readonly findings: Findings;
  status: Status | null = null;
  /** The edits that take back the last Accept. The page keeps them, so that they outlast a restart of the kernel. */
  undoOfAccept: Edit[] | null = null;
  private readonly context: NotebookPanel["context"];
  private readonly channel: Channel;
  private readonly diffs: Diffs;
  private readonly editor: Editor;
  private readonly follower: Follower;
  private handled = Promise.resolve();
  private readonly pending = new Set<string>();
  /** By the id of an answer's cell, how the request to fill it in has ended. */
  private readonly filled = new Map<string, Filled>();
  /** The id of the question whose turn has the kernel. */
  private asking: string | null = null;
  private dueProof: { auto: boolean } | null = null;
  private isMerging = false;
  private disposed = false;

  constructor(
    { context, content: { rendermime } }: NotebookPanel,
    readonly kernel: Kernel.IKernelConnection,
    approves: () => boolean,
  ) {
    this.context = context;
    this.document = new Document(context.model);
    this.runs = new Runs(this.document, context.sessionContext);
    this.diffs = new Diffs(this.document, (question) => void this.changeTurn("undo", question));
    this.editor = new Editor(this.document, this.runs, this.diffs);
    this.follower = new Follower(this.document);
    this.proof = new Proof(this.document, this.editor, this.send);
    this.requests = new Requests(this.document, this.send, approves, () => this.status);
    this.notices = new Notices(() => PathExt.basename(context.path));
    this.calls = new Calls(this.send);
    this.answers = new Answers(this.document, this.calls, this.notices, (...request) => this.fillAnswer(...request));
    this.findings = new Findings(this.document, this.calls, this.notices, (edits) => this.applyAll(edits));
    this.stale = new StaleCells(
      this.document,
      this.calls,
      this.runs,
      () => this.isInTurn,
      (...request) => this.channel.magic(...request),
    );
    this.document.edited.connect(() => {
      if (!this.editor.writing && !this.isMerging) {
        this.proof.userEdited();
      }
    });
    this.document.ran.connect(() => {
      if (!this.isMerging) {
        this.proof.cellRan();
      }
    });
    let folder = PathExt.dirname(context.path);
    context.pathChanged.connect(() => {
      if (folder !== PathExt.dirname(context.path)) {
        folder = PathExt.dirname(context.path);
        this.proof.moved();
      }
      this.channel.open();
    }, this);
    this.channel = new Channel(kernel, {
      hello: () => ({
        path: context.localPath,
        applied: ours(context.model).applied ?? null,
        mime_types: rendermime.mimeTypes,
      }),
      opened: () => {
        this.calls.failAll(INTERRUPTED);
        this.proof.watch();
        this.stale.schedule();
        this.findings.schedule();
      },
      // Not awaited: an edit may wait for a reply, which JupyterLab delivers only after this returns.
      receive: (message) => {
        this.handled = this.handled.then(() => this.handle(message)).catch(console.error);
      },
      restarted: () => {
        const { asking } = this;
        this.forgetKernel();
        this.stale.noteEarlierRuns();
        this.handled = this.handled.then(() => this.editor.endKilledTurn(asking)).catch(console.error);
      },
    });
    this.channel.open();
  }

  readonly send = (message: ToKernel): void => this.channel.send(message);

  get isInTurn(): boolean {
    return this.asking !== null;
  }

  /** Lets `apply` bring the file's changes into the document. They count neither as the user's edits nor as runs. */
  takeFromFile(apply: () => void, cells: readonly SavedCell[], renewed: ReadonlySet<string>): void {
    const claim = () => JSON.stringify([this.document.codeAndRecord(), ours(this.document.model).verdict]);
    const before = claim();
    this.isMerging = true;
    try {
      apply();
    } finally {
      this.isMerging = false;
    }
    this.stale.noteRunsInFile(cells, renewed);
    if (renewed.size || claim() !== before) {
      this.proof.fileChanged();
    }
  }

  /** Proves the notebook once its cells have their outputs. */
  async verify(auto: boolean): Promise<void> {
    this.dueProof = { auto };
    await this.runs.idle();
    await this.handled;
    if (this.dueProof && !this.asking) {
      this.proof.verify(this.dueProof.auto);
      this.dueProof = null;
    }
  }

  /** Undoes a question's turn, or asks it again. */
  changeTurn(command: "undo" | "again", question: string): Promise<void> {
    return this.magicOnce(command, question);
  }

  /** Takes the present inputs and wording as the new normal. Any cell's id tells the kernel which document it is. */
  accept(): Promise<void> {
    return this.magicOnce("accept", this.document.model.cells.get(0).id);
  }

  async undoAccept(): Promise<void> {
    const edits = this.undoOfAccept;
    if (edits) {
      this.undoOfAccept = null;
      await this.applyAll(edits);
      this.proof.kernelEdited();
      this.notices.offer("The earlier expectations and wording are back.", "Run All", this.runAll);
    }
  }

  dispose(): void {
    this.disposed = true;
    Signal.clearData(this);
    this.forgetKernel();
    this.answers.dispose();
    this.diffs.dispose();
    this.stale.dispose();
    this.findings.dispose();
    this.channel.dispose();
    this.document.dispose();
  }

  private readonly runAll = (): void => {
    const { view } = this.document;
    if (view) {
      void NotebookActions.runAll(view.content, view.sessionContext);
    }
  };

  private async applyAll(edits: readonly Edit[]): Promise<void> {
    for (const edit of edits) {
      await this.editor.apply(edit);
    }
  }

  private async fillAnswer(id: string, request: JSONObject): Promise<Filled> {
    this.filled.delete(id);
    try {
      await this.channel.magic("answer", { cellId: id, ...request });
    } catch (error) {
      return { problem: `It was not filled in. ${(error as Error).message}` };
    }
    await this.handled;
    const filled = this.filled.get(id) ?? { problem: INTERRUPTED };
    const source = this.document.cell(id)?.sharedModel.getSource();
    return filled.problem || filled.source === source ? { ...filled, source } : { source, problem: CHANGED };
  }

  /** A second click does nothing while the first is at work. */
  private async magicOnce(command: string, cellId: string): Promise<void> {
    const request = `${command} ${cellId}`;
    if (!this.pending.has(request)) {
      this.pending.add(request);
      await this.magic(command, { cellId });
      await this.handled;
      this.pending.delete(request);
    }
  }

  private async magic(command: string, metadata = {}): Promise<void> {
    await this.channel.magic(command, metadata).catch((error: Error) => this.notices.info(error.message));
  }

  private startTurn(question: string): void {
    this.asking = question;
    this.proof.abandon();
    this.follower.start(question);
  }

  private endTurn(prove: boolean): void {
    this.asking = null;
    this.follower.stop();
    this.stale.schedule();
    if (prove || this.dueProof) {
      void this.verify(this.dueProof?.auto ?? true);
    }
  }

  private forgetKernel(): void {
    this.follower.stop();
    this.asking = null;
    this.dueProof = null;
    this.calls.failAll(INTERRUPTED);
    this.requests.withdrawAll();
    this.notices.dismissAll();
    this.proof.abandon();
  }

  private async grant(id: number, text: string): Promise<void> {
    if (await confirmGrant(text)) {
      this.send({ type: "grant", id });
    }
  }

  private async handle(message: FromKernel): Promise<void> {
    if (this.disposed) {
      return;
    }
    switch (message.type) {
      case "status":
        this.status = message;
        return this.statusChanged.emit();
      case "edits":
        await this.applyAll(message.edits);
        if (message.mark !== null) {
          this.editor.merge({ applied: message.mark });
        }
        this.follower.follow(message.edits);
        return this.proof.kernelEdited();
      case "accepted":
        await this.applyAll(message.edits);
        this.undoOfAccept = message.undo;
        this.notices.done(ACCEPTED, "Run All", this.runAll, () => void this.undoAccept());
        return this.proof.kernelEdited();
      case "result":
        return this.calls.receive(message);
      case "filled":
        return void this.filled.set(message.cell, message);
      case "run":
        return this.runs.claim(message.cell);
      case "turn":
        return message.state === "started" ? this.startTurn(message.cell) : this.endTurn(message.prove === true);
      case "request":
        return void this.requests.answer(message);
      case "withdrawn":
        return this.requests.withdraw(message.id);
      case "verdict":
        return this.proof.receive(message);
      case "stale":
        return message.path === this.context.localPath ? this.proof.makeStale(message.reason) : undefined;
      case "restart":
        return this.notices.offer(`${message.text} That loses the variables.`, "Restart", () => {
          void this.context.sessionContext.restartKernel();
        });
      case "refusal":
        return this.notices.offer(message.text, "Allow…", () => void this.grant(message.id, message.text));
      case "mismatch":
        return this.notices.offer(message.text, "Switch", () => void this.magic("switch"));
      case "notice":
        return this.notices.info(message.text);
    }
  }
}
