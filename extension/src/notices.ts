import { Notification } from "@jupyterlab/apputils";

import { tell } from "./dialogs";

/** JupyterLab cuts a notification's text here. */
const SHOWN_LENGTH = 140;
const NOTICE_MS = 10_000;

/** One notebook's notifications. The same text is never up twice. */
export class Notices {
  private readonly shown = new Map<string, string>();

  constructor(private readonly title: () => string) {}

  info(text: string, action?: Notification.IAction): void {
    this.show(text, "info", NOTICE_MS, action ? [action] : []);
  }

  error(text: string): void {
    this.show(text, "error", false, []);
  }

  offer(text: string, label: string, callback: () => void): void {
    this.show(text, "warning", false, [{ label, callback, displayType: "accent" }]);
  }

  /** Says what was done, and offers what comes next. Only Undo closes it. */
  done(text: string, label: string, next: () => void, undo: () => void): void {
    const callback = (event: MouseEvent) => {
      event.preventDefault();
      next();
    };
    this.show(text, "info", false, [
      { label, callback, displayType: "accent" },
      { label: "Undo", callback: undo },
    ]);
  }

  dismissAll(): void {
    this.shown.forEach((id) => Notification.dismiss(id));
    this.shown.clear();
  }

  private show(
    text: string,
    type: Notification.TypeOptions,
    autoClose: number | false,
    actions: Notification.IAction[],
  ) {
    const earlier = this.shown.get(text);
    if (earlier) {
      Notification.dismiss(earlier);
    }
    const message = `${this.title()}: ${text}`;
    if (message.length > SHOWN_LENGTH) {
      const callback = (event: MouseEvent) => {
        // This keeps the notification, with its offer.
        event.preventDefault();
        void tell(this.title(), text);
      };
      actions.push({ label: "Details", callback });
    }
    this.shown.set(text, Notification.emit(message, type, { autoClose, actions }));
  }
}
