/**
 * @file The session's token. It is never a cookie, which every port of a host would be sent: it stays in this
 * origin's storage and travels in a header that no other page can add.
 */

const KEY = "session";

export const sessionToken = () => localStorage.getItem(KEY);

/** @param {string} token */
export const keepSession = (token) => localStorage.setItem(KEY, token);

/** Forgets the session, and with a reload all that it showed. */
export function dropSession() {
  localStorage.removeItem(KEY);
  location.reload();
}

// Signing in or out in one tab does so in all.
addEventListener("storage", (event) => event.key === KEY && location.reload());
