/** @file Loads the rest. A browser drops its requests when the network changes, as it does when a container starts. */
import("./main.js").catch((error) => {
  if (!(error instanceof TypeError)) throw error;
  setTimeout(() => location.reload(), 1000);
});
