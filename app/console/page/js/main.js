import { startAlign } from "./align.js";
import { startCalibrate } from "./calibrate.js";
import { startHeader } from "./header.js";
import { connect } from "./link.js";
import { startNotices } from "./notices.js";
import { startTabs } from "./route.js";
import { startRuns } from "./runs.js";
import { startSetup } from "./setup.js";
import { startViewer } from "./viewer/viewer.js";

startNotices();
startHeader();
startTabs();
startSetup();
startViewer();
startAlign();
startRuns();
startCalibrate();
connect();
