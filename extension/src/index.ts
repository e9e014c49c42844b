import { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { IFileBrowserFactory } from "@jupyterlab/filebrowser";
import { ILauncher } from "@jupyterlab/launcher";
import { INotebookTracker, NotebookActions } from "@jupyterlab/notebook";
import { ISettingRegistry } from "@jupyterlab/settingregistry";
import { IStatusBar } from "@jupyterlab/statusbar";

import { addApprovalCommand, addFileCommands, addNotebookCommands, refreshNotebookCommands } from "./commands";
import { CARD_IMAGE } from "./icons";
import { Notebooks } from "./notebooks";

const ID = "modelnb:plugin";

async function activate(
  app: JupyterFrontEnd,
  tracker: INotebookTracker,
  registry: ISettingRegistry,
  browsers: IFileBrowserFactory | null,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  statusBar: IStatusBar | null,
): Promise<void> {
  const settings = await registry.load(ID);
  const notebooks = new Notebooks(app, statusBar, () => settings.composite.approve === true);

  addNotebookCommands(app, tracker, notebooks);
  addFileCommands(app, () => browsers?.tracker.currentWidget ?? null);
  addApprovalCommand(app, settings);
  launcher?.add({
    command: "modelnb:new",
    args: { isLauncher: true },
    category: "Notebook",
    rank: 0,
    kernelIconUrl: CARD_IMAGE,
  });
  for (const command of app.commands.listCommands().filter((id) => id.startsWith("modelnb:"))) {
    palette?.addItem({ command, category: "Model Notebook" });
  }

  const refresh = () => refreshNotebookCommands(app);
  notebooks.changed.connect(refresh);
  tracker.activeCellChanged.connect(refresh);
  NotebookActions.executed.connect((_, { success }) => success || refresh());

  tracker.forEach((view) => void notebooks.watch(view));
  tracker.widgetAdded.connect((_, view) => void notebooks.watch(view));
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description: "Turns questions into real cells, in notebooks on the Model Notebook kernel.",
  autoStart: true,
  requires: [INotebookTracker, ISettingRegistry],
  optional: [IFileBrowserFactory, ILauncher, ICommandPalette, IStatusBar],
  activate,
};

export default plugin;
