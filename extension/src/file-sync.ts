/** Brings another program's saves into an open notebook, so that neither side's edits are lost. */

import { PathExt } from "@jupyterlab/coreutils";
import type { INotebookContent } from "@jupyterlab/nbformat";
import { NotebookPanel } from "@jupyterlab/notebook";
import { Contents, ServerConnection } from "@jupyterlab/services";

import { asRecord, goTo, ours } from "./cells";
import { Controller } from "./controller";
import { Document } from "./document";
import { applyVersion } from "./file-edits";
import { cellsRunInFile, lacksSave, merge, same, Version, versionOf } from "./merge";
import { separateTurns } from "./merge-turns";
import { Notices } from "./notices";
import { KERNEL } from "./protocol";
import { pause } from "./runs";
import { Writer } from "./writer";

/** JupyterLab has no public way to say that a document has caught up with its file. */
type Context = NotebookPanel["context"] & {
  _updateContentsModel(model: Contents.IModel): void;
  _raiseConflict(...args: unknown[]): Promise<unknown>;
};

const POLL_MS = 1000;
const SAVE_TRIES = 5;
const CROSSING_MS = 3000;
const CROSSED = "Another program wrote over your last save. Your edits are still here, so save again.";
const AGENT = "A coding agent is writing here. Your edits reach it when you save.";
const PROGRAM = "Another program has saved this notebook. Its changes are shown here.";
const WAITING = "The file has changed on disk. It will be merged and saved when this turn has ended.";

/** JupyterLab shows no message for a save that ends with an error of this name. */
class FileChanged extends Error {
  name = "ModalDuplicateError";
}

export class FileSync {
  readonly document: Document;
  private readonly writer: Writer;
  private readonly notices: Notices;
  /** The version that was last loaded, merged or saved. */
  private base: Version = { cells: [], metadata: {} };
  private baseHasIds = true;
  /** Our last save, with the base before it, until another program has saved. */
  private lastSave: { before: Version; time: string } | null = null;
  /** The time of the last version on disk that was looked at. */
  private seen: string | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private hidesConflict = false;
  private readonly told = new Set<string>();

  /** With real-time collaboration, the server follows the file. */
  static suits(context: NotebookPanel["context"]): context is Context {
    return !context.model.collaborative && "_updateContentsModel" in context && "_raiseConflict" in context;
  }

  constructor(
    private readonly context: Context,
    private readonly contents: Contents.IManager,
    private readonly controller: () => Controller | undefined,
  ) {
    this.document = new Document(context.model);
    this.writer = new Writer(this.document);
    this.notices = new Notices(() => PathExt.basename(context.path));
    this.noteLoaded();
    this.wrapContext();
    const closed = new AbortController();
    context.disposed.connect(() => {
      closed.abort();
      this.notices.dismissAll();
      this.document.dispose();
    });
    // This is how a notebook that is not ours yet learns that an agent has begun to write in it.
    window.addEventListener("focus", () => void this.check(), { signal: closed.signal });
    if (ours(context.model).open_turn) {
      this.tellOnce(AGENT);
    }
    void this.poll();
  }

  private get isOurs(): boolean {
    const { model } = this.context;
    return model.defaultKernelName === KERNEL || model.getMetadata("modelnb") !== undefined;
  }

  private get isInTurn(): boolean {
    return this.controller()?.isInTurn ?? false;
  }

  private wrapContext(): void {
    const { context } = this;
    const save = context.save.bind(context);
    const revert = context.revert.bind(context);
    const raiseConflict = context._raiseConflict.bind(context);
    context.save = () => this.enqueue(() => this.mergeAndSave(save));
    context.revert = () => revert().then(() => this.noteLoaded());
    context._raiseConflict = (...args) => {
      return this.hidesConflict ? Promise.reject(new FileChanged()) : raiseConflict(...args);
    };
  }

  private enqueue(job: () => Promise<void>): Promise<void> {
    const done = this.queue.then(job);
    this.queue = done.catch(() => null);
    return done;
  }

  private noteLoaded(): void {
    this.base = versionOf(this.document.snapshot());
    this.baseHasIds = this.context.model.nbformatMinor >= 5;
    this.lastSave = null;
    this.seen = this.context.contentsModel?.last_modified;
  }

  private async poll(): Promise<void> {
    for (await pause(POLL_MS); !this.context.isDisposed; await pause(POLL_MS)) {
      if (this.isOurs && !window.document.hidden) {
        await this.check();
      }
    }
  }

  private check(): Promise<void> {
    return this.enqueue(async () => {
      // The file may be gone, or the server away. JupyterLab says so at the next save.
      const file = await this.contents.get(this.context.path, { content: false }).catch(() => null);
      if (file && file.last_modified !== this.seen && !this.isInTurn) {
        await this.pull(file.last_modified);
      }
    }).catch(console.error);
  }

  /** JupyterLab compares the file's hash just before it writes. Its dialog comes only if no merge is possible. */
  private async mergeAndSave(save: () => Promise<void>): Promise<void> {
    for (let tries = 1, canMerge = true; ; tries++) {
      const { base: before, baseHasIds: hadIds } = this;
      const saved = versionOf(this.document.snapshot());
      const hasIds = this.context.model.nbformatMinor >= 5;
      this.hidesConflict = canMerge && tries <= SAVE_TRIES;
      try {
        await save();
        // Otherwise the user has chosen Revert in the dialog.
        if (this.base === before) {
          this.base = saved;
          this.baseHasIds = hasIds;
          this.seen = this.context.contentsModel?.last_modified;
          this.lastSave = hadIds && this.seen ? { before, time: this.seen } : null;
        }
        return;
      } catch (error) {
        if (!(error instanceof FileChanged)) {
          throw error;
        }
      }
      await this.waitForTurn();
      canMerge = await this.pull(this.seen);
    }
  }

  private async waitForTurn(): Promise<void> {
    if (this.isInTurn) {
      this.notices.info(WAITING);
    }
    while (this.isInTurn) {
      await pause(POLL_MS);
    }
  }

  /** Merges the file into the document, and returns false if it can't. A file that won't do is noted as `seen`. */
  private async pull(seen: string | undefined): Promise<boolean> {
    const { base, context } = this;
    let file: Contents.IModel;
    try {
      file = await this.contents.get(context.path, { type: "notebook", content: true, hash: true });
    } catch (error) {
      if (error instanceof ServerConnection.ResponseError && error.response.status === 400) {
        this.seen = seen;
      }
      return false;
    }
    if (context.isDisposed || this.base !== base || this.isInTurn) {
      // The document has moved on meanwhile, so the caller looks again.
      return !context.isDisposed;
    }
    this.seen = file.last_modified;
    const notebook = file.content as INotebookContent;
    const hasIds = new Set(notebook.cells.map((cell) => cell.id).filter(Boolean)).size === notebook.cells.length;
    if (!hasIds || !(this.isOurs || notebook.metadata.modelnb)) {
      return false;
    }
    const theirs = versionOf(notebook);
    this.noteCrossedSave(theirs, file.last_modified);
    if (!same(theirs, this.base)) {
      this.take(theirs);
    }
    context._updateContentsModel(file);
    return true;
  }

  /** A program that read the file just before our save may write just after it. Our edits are then unsaved again. */
  private noteCrossedSave(theirs: Version, time: string): void {
    const { lastSave } = this;
    this.lastSave = null;
    const isSoonAfter = lastSave && Date.parse(time) - Date.parse(lastSave.time) < CROSSING_MS;
    if (isSoonAfter && lacksSave(lastSave.before, this.base, theirs)) {
      this.base = lastSave.before;
      this.context.model.dirty = true;
      this.notices.offer(CROSSED, "Save", () => void this.context.save());
    }
  }

  private take(theirs: Version): void {
    const { model } = this.context;
    const present = versionOf(this.document.snapshot());
    const base = this.withFileIds(this.base);
    const merged = merge(base, separateTurns(base, this.withFileIds(present), theirs), theirs);
    const isDirty = model.dirty;
    const apply = () => applyVersion(this.writer, present, merged);
    const controller = this.controller();
    if (controller) {
      controller.takeFromFile(apply, theirs.cells, cellsRunInFile(base, theirs));
    } else {
      apply();
    }
    model.dirty = isDirty;
    this.base = theirs;
    this.baseHasIds = true;
    if (asRecord(theirs.metadata.modelnb).open_turn) {
      this.tellOnce(AGENT);
    } else if (!this.told.size) {
      this.tellOnce(PROGRAM);
    }
    if (merged.conflicts.length) {
      this.tellConflicts(merged.conflicts);
    }
  }

  /** For a file without ids the page has made up its own, and modelnb names each cell by its place. */
  private withFileIds(version: Version): Version {
    if (this.baseHasIds) {
      return version;
    }
    const ids = new Map(this.base.cells.map(({ id }, index) => [id, `cell-${index}`]));
    return { ...version, cells: version.cells.map((cell) => ({ ...cell, id: ids.get(cell.id) ?? cell.id })) };
  }

  private tellOnce(text: string): void {
    if (!this.told.has(text)) {
      this.told.add(text);
      this.notices.info(text);
    }
  }

  private tellConflicts(ids: readonly string[]): void {
    const numbers = ids.map((id) => (this.document.indexOf(id) ?? 0) + 1).join(", ");
    const text =
      `You and another program both changed cell ${numbers}. Your version stays. ` +
      "Unless the other program removed the cell, its version is beside yours, as a raw cell that does not run.";
    this.notices.offer(text, "Show", () => {
      const { view } = this.document;
      if (view) {
        goTo(view, ids[0], true);
      }
    });
  }
}
