const MACHINES_AUTHORITIES = process.env.NODE_EXTRA_CA_CERTS;

/** For a host that reaches nothing outside. Given this machine's authorities, Node takes three times as long to start. */
export function hostEnvironment() {
  const { NODE_EXTRA_CA_CERTS, ...others } = process.env;
  return NODE_EXTRA_CA_CERTS === MACHINES_AUTHORITIES ? others : process.env;
}
