/** The Report button. */

import { JupyterFrontEnd } from "@jupyterlab/application";
import { PathExt } from "@jupyterlab/coreutils";
import { NotebookPanel } from "@jupyterlab/notebook";

import { Controller } from "./controller";
import { element } from "./dom";
import { Written } from "./protocol";

/** JupyterLab's viewer shows a page in a frame that may run no script. */
const VIEWER = "HTML Viewer";

async function download({ serviceManager }: JupyterFrontEnd, path: string): Promise<void> {
  const link = element("a", "");
  link.href = await serviceManager.contents.getDownloadUrl(path);
  link.download = PathExt.basename(path);
  link.click();
}

async function show({ commands, docRegistry }: JupyterFrontEnd, path: string): Promise<void> {
  if (docRegistry.getWidgetFactory(VIEWER)) {
    const options = { path, factory: VIEWER };
    const viewer = (await commands.execute("docmanager:open", options)) as Pick<NotebookPanel, "context"> | undefined;
    // One that was open already still has the earlier page.
    if (viewer?.context.isReady) {
      await viewer.context.revert();
    }
  }
}

/** Has the kernel write the page for the document as it is now, and shows it. */
export async function makeReport(view: NotebookPanel, controller: Controller, app: JupyterFrontEnd): Promise<void> {
  const { calls, document, notices, runs } = controller;
  try {
    if (controller.kernel.status === "busy") {
      notices.info("The report is made once the cells have run.");
    }
    await runs.idle();
    const { name, notes } = await calls.make<Written>({ name: "report", notebook: document.snapshot() });
    const path = PathExt.join(PathExt.dirname(view.context.path), name);
    notes.forEach((note) => notices.info(note));
    notices.info(`The report is ${name}.`, { label: "Download", callback: () => void download(app, path) });
    await show(app, path);
  } catch (error) {
    notices.error(`No report was made. ${(error as Error).message}`);
  }
}
