/** As much of a pod as tells the state of its sandbox's container. */
export const podThatIs = (state) => ({
  metadata: { uid: 'uid' },
  status: { containerStatuses: [{ name: 'sandbox', state }] },
});
