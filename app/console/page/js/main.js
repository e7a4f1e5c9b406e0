import { startAlign } from "./align.js";
import { startCalibrate } from "./calibrate.js";
import { startHeader } from "./header.js";
import { connect } from "./link.js";
import { startNotices } from "./notices.js";
import { startRuns } from "./runs.js";
import { startSetup } from "./setup.js";
import { startTabs } from "./shown.js";
import { startViewer } from "./viewer/viewer.js";

// The second click of a double one would give an order twice, or answer a prompt unread.
addEventListener(
  "click",
  (event) => {
    const order = event.target instanceof Element && event.target.closest(".primary, #keep-gate");
    if (!order || event.detail < 2) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

startNotices();
startHeader();
startTabs();
startSetup();
startViewer();
startAlign();
startRuns();
startCalibrate();
connect();
