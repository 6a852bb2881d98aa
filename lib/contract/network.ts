/** A header that the host adds to the sandbox's requests, and that the sandbox never sees. */
export interface NetworkCredential {
  /** One name or address, with a port unless it is 80 or 443. It is allowed without a rule of its own. */
  host: string;
  header: string;
  /** A function is called for each request. Give this or `variable`. */
  value?: string | (() => string | Promise<string>);
  /** The variable of `hostEnv` that holds the value. A key remembers its name, so the command line finds the value too. */
  variable?: string;
}

/** A rule is a name, `*.name`, `*` or an address, with `:port` unless it means 80 and 443. See docs/network.md. */
export interface NetworkRules {
  allow?: readonly string[];
  /** Wins over `allow` and `credentials`. */
  deny?: readonly string[];
  credentials?: readonly NetworkCredential[];
  /** The rules open nothing that `'public'` would close. For rules that come from someone whom you don't trust. */
  publicOnly?: boolean;
}
