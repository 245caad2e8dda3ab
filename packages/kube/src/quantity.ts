const QUANTITY = /^\+?(\d*)\.?(\d*)(?:[eE]([-+]?\d{1,2})|([KMGTPE]i)|([numkMGTPE]))?$/;
const BINARY = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** In thousandths, rounded up as Kubernetes does. Sums of memory outgrow a double, hence bigint. */
export function parseQuantity(text: string): bigint | undefined {
  const [, whole = '', fraction = '', exponent, binary = '', decimal = ''] = QUANTITY.exec(text) ?? [];
  if (whole + fraction === '') return undefined;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(BINARY.indexOf(binary) + 1);
  const power = 3 + Number(exponent ?? DECIMAL[decimal] ?? 0) - fraction.length;
  const scale = 10n ** BigInt(Math.abs(power));
  return power >= 0 ? digits * scale : (digits + scale - 1n) / scale;
}

/** The shortest exact spelling. Only amounts of bytes get a suffix such as Mi. */
export function formatQuantity(resource: string, thousandths: bigint): string {
  if (thousandths % 1000n !== 0n) return `${thousandths}m`;
  let amount = thousandths / 1000n;
  let suffix = '';
  for (const next of /memory|storage|^hugepages-/.test(resource) ? BINARY : []) {
    if (amount === 0n || amount % 1024n !== 0n) break;
    [amount, suffix] = [amount / 1024n, next];
  }
  return `${amount}${suffix}`;
}
