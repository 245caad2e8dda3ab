// Why an image cannot be pulled.
import { listed, type Found, type Sources } from '../finding.ts';
import { containerOf, isAbout, type Pod } from '../objects.ts';

function loginRemedy({ spec }: Pod): string {
  const secrets = spec.imagePullSecrets.flatMap(({ name }) => name ?? []);
  return secrets.length > 0
    ? `The registry rejects the credentials in ${listed(secrets)}, or has no such image. Correct that Secret, or the image's name.`
    : "The registry requires credentials, or has no such image. Give the pod imagePullSecrets, or correct the image's name.";
}

interface PullFailure {
  sign: RegExp;
  summary: string;
  remedy: string | ((pod: Pod) => string);
}

/** The first match wins. */
const FAILURES: PullFailure[] = [
  {
    sign: /toomanyrequests|too many requests|rate limit|QPS exceeded/i,
    summary: 'a rate limit is reached',
    remedy: 'The kubelet tries again. To raise the limit, give the pod imagePullSecrets, or pull from a mirror.',
  },
  {
    sign: /no space left on device/i,
    summary: "the node's disk is full",
    remedy: "Free space on the node's disk, or use a smaller image.",
  },
  {
    sign: /x509|tls:|HTTP response to HTTPS/i,
    summary: 'the node cannot open a trusted connection to the registry',
    remedy: "Correct the registry's certificate, or make the node's container runtime trust it.",
  },
  {
    sign: /dial tcp|no such host|i\/o timeout|deadline exceeded|connection re(fused|set)/i,
    summary: 'the node cannot reach the registry',
    remedy:
      "The node cannot get an answer from the registry. Check the registry's name, and that the node can reach it.",
  },
  {
    sign: /unauthorized|denied|forbidden|authoriz|auth credentials|status(?: code)?:? 40[13]\b/i,
    summary: 'the registry requires other credentials',
    remedy: loginRemedy,
  },
  {
    sign: /no match for platform|no matching manifest/i,
    summary: "it is not built for the node's platform",
    remedy: "The image is not built for this node's platform. Build it for that, or select other nodes.",
  },
  {
    sign: /not found|manifest unknown/i,
    summary: 'the registry has no such image',
    remedy: "The registry has no such image. Push it, or correct the image's name or tag.",
  },
];

/** Strips image names and URLs from the error, since they may contain a word that `FAILURES` would match. */
function withoutNames(answer: string, image: string): string {
  const repository = image.replace(/(:[^/:@]+)?(@.*)?$/, '');
  return answer.replace(/"[^"]*"|\S+:\/\/\S+/g, '').replace(/\S+/g, (word) => {
    const isName = word.includes('/') && word !== 'i/o';
    return isName || word.startsWith(`${repository}:`) ? '' : word;
  });
}

export async function pullFailure(pod: Pod, name: string, message: string, { reader }: Sources): Promise<Found> {
  // During back-off, an older kubelet's message omits the reason, so look for it in the Events.
  const events = /^Back-off pulling image "[^"]*"$/.test(message) ? await reader.events(pod.metadata) : [];
  const failure = events.findLast((event) => isAbout(event, name) && event.message.startsWith('Failed to pull'));
  const answer = (failure?.message ?? message).replace(/^Back-off pulling image "[^"]*": (ErrImagePull: )?/, '');
  const { image = '' } = containerOf(pod, name) ?? {};
  const words = withoutNames(answer, image);
  const { summary, remedy } = FAILURES.find(({ sign }) => sign.test(words)) ?? {};
  return {
    cause: 'container-waiting',
    root: `image ${image}`,
    summary: summary && `The image ${image} cannot be pulled: ${summary}.`,
    why: `Container ${name}: its image cannot be pulled: ${answer}`,
    next: [typeof remedy === 'function' ? remedy(pod) : (remedy ?? "Check the image's name, and the registry.")],
  };
}
