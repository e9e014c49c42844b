import { JupyterFrontEnd } from "@jupyterlab/application";
import { NotebookPanel } from "@jupyterlab/notebook";
import { IStatusBar } from "@jupyterlab/statusbar";
import { IDisposable } from "@lumino/disposable";
import { Signal } from "@lumino/signaling";

import { Controller } from "./controller";
import { FileSync } from "./file-sync";
import { KERNEL } from "./protocol";
import { decorate } from "./view";

/** Keeps each document in step with its file, and gives it a controller for as long as it is open on our kernel. */
export class Notebooks {
  readonly changed = new Signal<this, void>(this);
  private readonly joined = new Map<NotebookPanel, { controller: Controller; decoration: IDisposable }>();
  private readonly syncs = new WeakMap<NotebookPanel["context"], FileSync>();

  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly statusBar: IStatusBar | null,
    private readonly approves: () => boolean,
  ) {}

  controllerOf(view: NotebookPanel): Controller | undefined {
    return this.joined.get(view)?.controller;
  }

  async watch(view: NotebookPanel): Promise<void> {
    await view.context.ready;
    if (!view.isDisposed) {
      view.sessionContext.kernelChanged.connect(() => this.update(view), view);
      view.disposed.connect(() => this.leave(view));
      this.update(view);
      this.followFile(view);
    }
  }

  private followFile(view: NotebookPanel): void {
    const { context } = view;
    if (FileSync.suits(context)) {
      const controller = () => [...this.joined].find(([other]) => other.context === context)?.[1].controller;
      const sync = this.syncs.get(context) ?? new FileSync(context, this.app.serviceManager.contents, controller);
      this.syncs.set(context, sync);
      sync.document.views.add(view);
      view.disposed.connect(() => sync.document.views.delete(view));
    }
  }

  private update(view: NotebookPanel): void {
    this.leave(view);
    const kernel = view.sessionContext.session?.kernel;
    if (kernel?.name === KERNEL) {
      const shared = [...this.joined].find(
        ([other, { controller }]) => other.context === view.context && controller.kernel === kernel,
      );
      const controller = shared?.[1].controller ?? new Controller(view, kernel, this.approves);
      controller.document.views.add(view);
      this.joined.set(view, { controller, decoration: decorate(view, controller, this.app, this.statusBar) });
    }
    this.changed.emit();
  }

  private leave(view: NotebookPanel): void {
    const entry = this.joined.get(view);
    if (!entry) {
      return;
    }
    const { controller, decoration } = entry;
    this.joined.delete(view);
    decoration.dispose();
    controller.document.views.delete(view);
    if (controller.document.views.size) {
      controller.requests.showApproval();
    } else {
      controller.dispose();
    }
  }
}
