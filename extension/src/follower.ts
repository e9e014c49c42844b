import { isBlank, ours } from "./cells";
import { Document } from "./document";
import { Edit } from "./protocol";

const USER_EVENTS = ["wheel", "pointerdown", "keydown"];

/** Keeps a turn's newest cell in sight, until the user does anything else in the notebook. */
export class Follower {
  private following: AbortController | null = null;
  private newest = "";

  constructor(private readonly document: Document) {}

  start(question: string): void {
    this.stop();
    const notebook = this.document.view?.content;
    if (!notebook || (notebook.mode === "edit" && notebook.activeCell && !isBlank(notebook.activeCell.model))) {
      return;
    }
    this.newest = question;
    this.following = new AbortController();
    const options = { capture: true, passive: true, signal: this.following.signal };
    USER_EVENTS.forEach((type) => notebook.node.addEventListener(type, () => this.stop(), options));
  }

  follow(edits: Edit[]): void {
    if (!this.following) {
      return;
    }
    for (const edit of edits) {
      const cell = edit.op === "insert" && this.document.cell(edit.cell.id);
      if (cell && !["header", "parameters"].includes(String(ours(cell).role))) {
        this.newest = cell.id;
      }
    }
    const index = this.document.indexOf(this.newest);
    if (index !== undefined) {
      // It rejects when a later scroll overtakes it.
      this.document.view?.content.scrollToItem(index, "smart").catch(() => null);
    }
  }

  stop(): void {
    this.following?.abort();
    this.following = null;
  }
}
