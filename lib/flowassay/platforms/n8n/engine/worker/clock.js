// A clock that moves only when the workflow waits, and random numbers that are the same in every run.

/** Fix both in the realm where this runs. It is also sent to other realms as text, so it uses nothing outside it. */
function fixTime(start) {
  const clock = { now: start, seed: 1 };
  globalThis.Date = new Proxy(Date, {
    construct: (real, parts, target) => Reflect.construct(real, parts.length ? parts : [clock.now], target),
    apply: (real) => new real(clock.now).toString(),
  });
  Date.now = () => clock.now;
  Date.prototype.constructor = Date;
  Math.random = () => {
    clock.seed = (clock.seed * 48271) % 2147483647;
    return clock.seed / 2147483647;
  };
  return clock;
}

module.exports = { clock: fixTime(Date.now()), fixTime };
