import { MEBIBYTE } from '../../util/sizes.js';

const FACTORS: Readonly<Record<string, number>> = {
  ...{ m: 1e-3, '': 1, k: 1e3, M: 1e6, G: 1e9, T: 1e12 },
  ...{ Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40 },
};

export const mebibytes = (count: number): string => `${count}Mi`;
export const millicores = (cpus: number): string => `${Math.round(cpus * 1000)}m`;

/** The API server gives a quantity back in its shortest form: `1024Mi` as `1Gi`. 0 if there is none. */
function amountIn(quantity = '0'): number {
  const [, digits, suffix = ''] = /^(.*?)([a-zA-Z]*)$/.exec(quantity) ?? [];
  return Number(digits) * (FACTORS[suffix] ?? Number.NaN);
}

export const cpusIn = (quantity: string | undefined): number => Math.round(amountIn(quantity) * 1000) / 1000;
export const mebibytesIn = (quantity: string | undefined): number => amountIn(quantity) / MEBIBYTE;
