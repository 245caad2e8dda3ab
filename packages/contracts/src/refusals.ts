/** A look-up's error reply. Its code is sent in the `Nats-Service-Error-Code` header. */
export class Refusal extends Error {
  readonly code: number = 500;
}

/** The request is malformed. The message names the field. */
export class BadRequest extends Refusal {
  override readonly code: number = 400;
}

/** There is no such thing, and the view that says so is fresh. */
export class NotFound extends Refusal {
  override readonly code: number = 404;
}

/** The thing exists, but cannot be used as it is. */
export class InvalidObject extends Refusal {
  override readonly code: number = 422;
}

/** The answer is not known yet, or any more. Ask again later. */
export class NotSynced extends Refusal {
  override readonly code: number = 503;
}

export function refusalOf(code: number, message: string): Refusal {
  const refusals = [BadRequest, NotFound, InvalidObject, NotSynced].map((Kind) => new Kind(message));
  return refusals.find((refusal) => refusal.code === code) ?? new Refusal(message);
}
