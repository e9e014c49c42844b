import { Cell } from "@jupyterlab/cells";
import { NotebookPanel } from "@jupyterlab/notebook";
import { JSONObject } from "@lumino/coreutils";
import { PanelLayout } from "@lumino/widgets";

import { AnswerEditor } from "./answer-editor";
import { Calls } from "./calls";
import { Document } from "./document";
import { Notices } from "./notices";
import { Filled } from "./protocol";

const READ_ONLY = "This notebook is read-only, so its answers can't be edited. Save a copy of it, and edit that.";
const LOCKED = "This answer's cell is read-only. To edit it, make the cell editable in the Property Inspector.";

/** Editing one document's answers as markdown. The kernel reads and writes their cells. */
export class Answers {
  /** By the id of the cell. */
  private readonly editors = new Map<string, AnswerEditor>();
  /** By the id of the cell, its source before and after each edit. */
  private readonly history = new Map<string, { before: string; after: string }[]>();
  private readonly pending = new Set<string>();

  constructor(
    private readonly document: Document,
    private readonly calls: Calls,
    private readonly notices: Notices,
    /** Has the kernel fill an answer in. It resolves once the edits have been applied. */
    private readonly fill: (id: string, request: JSONObject) => Promise<Filled>,
  ) {}

  /** Opens an answer's editor. With a `draft`, that is its text. */
  async edit(view: NotebookPanel, id: string, draft?: string): Promise<void> {
    const open = this.editors.get(id);
    if (open) {
      if (draft !== undefined && !open.isBusy) {
        open.text = draft;
      }
      return open.focus();
    }
    await this.once(id, async () => {
      const source = this.editable(view, id).model.sharedModel.getSource();
      const markdown = await this.calls.make<string>({ name: "markdown", source });
      const cell = this.editable(view, id);
      await cell.ready;
      this.open(view, cell, source, markdown, draft ?? markdown);
    });
  }

  canUndo(id: string): boolean {
    const last = this.history.get(id)?.at(-1);
    return last !== undefined && last.after === this.document.cell(id)?.sharedModel.getSource();
  }

  /** Brings back the cell as it was before its last edit, with what it was written for, and fills that in. */
  async undo(view: NotebookPanel, id: string): Promise<void> {
    await this.once(id, async () => {
      const edits = this.history.get(id);
      if (edits && this.canUndo(id)) {
        this.editable(view, id);
        const { before, after } = edits.at(-1)!;
        const { problem } = await this.fill(id, { expected: after, source: before });
        if (problem) {
          throw new Error(problem);
        }
        edits.pop();
      }
    });
  }

  dispose(): void {
    [...this.editors.values()].forEach((editor) => editor.dispose());
  }

  /** A second gesture does nothing while the first is at work. An error becomes a notification. */
  private async once(id: string, work: () => Promise<void>): Promise<void> {
    if (!this.pending.has(id)) {
      this.pending.add(id);
      await work().catch((error: Error) => this.notices.info(error.message));
      this.pending.delete(id);
    }
  }

  /** Returns the cell's widget. Throws if the user may not change it. */
  private editable({ content, context }: NotebookPanel, id: string): Cell {
    const cell = content.widgets[this.document.indexOf(id) ?? -1];
    if (!cell) {
      throw new Error("The answer's cell is gone.");
    }
    if (context.model.readOnly || context.contentsModel?.writable === false) {
      throw new Error(READ_ONLY);
    }
    if (cell.model.getMetadata("editable") === false) {
      throw new Error(LOCKED);
    }
    return cell;
  }

  private open(view: NotebookPanel, cell: Cell, source: string, markdown: string, text: string): void {
    const { id } = cell.model;
    let expected = source;
    let seen = false;
    const close = () => {
      const hadFocus = editor.node.contains(window.document.activeElement);
      editor.dispose();
      if (hadFocus) {
        cell.node.focus({ preventScroll: true });
      }
    };
    const submit = async () => {
      editor.setBusy(true);
      const filled = await this.fill(id, { expected, markdown: editor.text, seen });
      if (filled.source !== undefined && filled.source !== expected && !filled.problem) {
        this.history.set(id, [...(this.history.get(id) ?? []), { before: expected, after: filled.source }]);
      }
      if (editor.isDisposed) {
        return;
      }
      editor.setBusy(false);
      if (filled.problem) {
        // If the cell has changed, the user now knows, and the next try replaces it.
        expected = filled.source ?? expected;
        seen ||= filled.caution === true;
        editor.showProblem(filled.problem, filled.line ?? null);
      } else {
        markdown = editor.text;
        close();
      }
    };
    const editor = new AnswerEditor(view.content.contentFactory.editorFactory, text, {
      submit: () => void submit(),
      cancel: () => editor.isBusy || close(),
    });
    // It also goes when its cell is moved or removed.
    editor.disposed.connect(() => {
      this.editors.delete(id);
      const draft = editor.text;
      if (draft !== markdown && !view.isDisposed) {
        const callback = () => void this.edit(view, id, draft);
        this.notices.info("Your edit of the answer was not applied.", { label: "Edit Again", callback });
      }
    });
    this.editors.set(id, editor);
    // Below the cell's header and its input, and above its outputs.
    (cell.layout as PanelLayout).insertWidget(2, editor);
    editor.focus();
  }
}
