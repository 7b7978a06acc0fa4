// Prepares QuickJS for a script that was written for Node: a fixed clock, seeded chance, and notice of what it lacks.
function prepare(now, seed) {
  const RealDate = Date;
  RealDate.now = () => now;
  globalThis.Date = new Proxy(RealDate, {
    construct: (_, given, target) => {
      const date = Reflect.construct(RealDate, given.length ? given : [now], target);
      if (typeof given[0] === "string" && /\d/.test(given[0]) && Number.isNaN(date.getTime())) {
        __lacks("Node's reading of dates");
      }
      return date;
    },
    apply: () => new RealDate(now).toString(),
  });
  let state = seed + 1;
  Math.random = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (Math.imul(state ^ (state >>> 15), 2246822519) >>> 0) / 2 ** 32;
  };
  globalThis.console = new Proxy({}, { get: () => () => {} });
  globalThis.global = globalThis;
  globalThis.module = { exports: {} };
  globalThis.exports = module.exports;
  const ofNode = `require process Buffer fetch crypto Intl URL URLSearchParams TextEncoder TextDecoder atob btoa
    structuredClone setTimeout setInterval setImmediate AbortController Blob FormData Headers WebAssembly`;
  for (const name of ofNode.split(/\s+/).filter((each) => !(each in globalThis))) {
    Object.defineProperty(globalThis, name, {
      configurable: true,
      get: () => __lacks(`Node's ${name}`),
      set: (value) => Object.defineProperty(globalThis, name, { value, writable: true }),
    });
  }
  // QuickJS has these, and ignores the locale.
  for (const { prototype } of [RealDate, Number, BigInt, String]) {
    for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString", "localeCompare"]) {
      if (Object.hasOwn(prototype, name) || (prototype === Number.prototype && name in prototype)) {
        prototype[name] = () => __lacks(`Node's ${name}`);
      }
    }
  }
}
