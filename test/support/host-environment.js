/** For a host that reaches nothing outside. Given NODE_EXTRA_CA_CERTS, Node takes three times as long to start. */
export function hostEnvironment() {
  const { NODE_EXTRA_CA_CERTS: _, ...others } = process.env;
  return others;
}
