// The server's API. The token goes in a header and never in a cookie, so no other site's page can use it.

const TIMEOUT_MS = 20_000;
/** A link in a page opens a new tab, so a sign-in outlasts the tab. It ends after a shift. */
const SIGNED_IN_MS = 12 * 3600_000;
const KEY = `token ${location.pathname}`;

/** The server answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The server was not reached, or stopped part of the way through its answer. */
export class NoAnswer extends Error {}

/** @returns {never} */
function noAnswer() {
  throw new NoAnswer();
}

/** @param {string | undefined} secret */
export function setToken(secret) {
  if (!secret) return localStorage.removeItem(KEY);
  localStorage.setItem(KEY, JSON.stringify({ secret, until: Date.now() + SIGNED_IN_MS }));
}

/** @returns {string | undefined} */
export function token() {
  const { secret, until } = JSON.parse(localStorage.getItem(KEY) ?? "{}");
  if (until > Date.now()) return secret;
  setToken(undefined);
}

/**
 * @param {string} path From the console's own address, which may be behind a proxy.
 * @param {unknown} [body] With one, it is a POST.
 */
export async function request(path, body) {
  const [headers, secret] = [new Headers(), token()];
  if (secret) headers.set("authorization", `Bearer ${secret}`);
  if (body) headers.set("content-type", "application/json");
  const options = body
    ? { method: "POST", body: JSON.stringify(body) }
    : { signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(path, { headers, cache: "no-store", ...options }).catch(noAnswer);
  if (response.ok) return response;
  // A proxy's answer is not JSON, and means that the server was not reached.
  const { error } = await response.json().catch(() => ({}));
  throw error ? new Refusal(error, response.status) : new NoAnswer();
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * Leaves out what is empty.
 * @param {Query} query
 */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value);
  return `?${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}`;
}

/**
 * @template T
 * @param {string} route
 * @param {Query} [query]
 * @returns {Promise<T>}
 */
export const get = async (route, query = {}) =>
  (await request(`api/v1/${route}${queryString(query)}`)).json().catch(noAnswer);

/**
 * @template T
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export const post = async (route, body = {}) =>
  (await request(`api/v1/${route}`, body)).json().catch(noAnswer);

/** @param {unknown} error */
export const messageOf = (error) =>
  error instanceof NoAnswer
    ? "the server did not answer"
    : `${error instanceof Refusal ? error.message : error}`;
