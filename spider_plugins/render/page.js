// Runs in every frame before the page's own scripts, and defines `__spider`.
//
// Timers run on a clock of our own, which stands still while a request is open and jumps ahead
// when nothing else is left to do. So a page neither waits in vain nor times out on our pacing.
(() => {
  const AHEAD = 10_000; // Milliseconds that the clock may jump, at first and after each scroll.
  const TICKS = 20; // How often one interval, or one chain of timeouts, is hurried.
  const ON_THE_WAY = 1000; // The most milliseconds between our answer and its arrival.
  const LARGEST_PICTURE = 1_000_000, PICTURES = 20; // Characters of one data: URL, and their number.
  const FRAMES = 4; // In one call, since an animation never rests.
  const real = { now: performance.now.bind(performance), timeout: setTimeout.bind(window) };
  performance.setResourceTimingBufferSize(5000);
  const timers = new Map(), links = new Set();
  let lastId = 0, now = 0, horizon = AHEAD, nesting = 0, changes = 0, work = 0;

  const schedule = (repeats) => (handler, delay, ...values) => {
    const run = typeof handler === "function" ? () => handler(...values) : () => (0, eval)(handler);
    delay = Math.max(Number(delay) || 0, 0);
    timers.set(++lastId, { run, delay, repeats, due: now + delay, nesting: nesting + 1 });
    return lastId;
  };
  window.setTimeout = schedule(false);
  window.setInterval = schedule(true);
  window.clearTimeout = window.clearInterval = window.cancelIdleCallback = (id) => {
    timers.delete(id);
  };
  window.requestIdleCallback = (handler) =>
    setTimeout(handler, 1, { didTimeout: false, timeRemaining: () => 50 });
  for (const clock of [Date, performance]) {
    const read = clock.now.bind(clock);
    clock.now = () => read() + now;
  }
  const askForFrame = requestAnimationFrame.bind(window);
  let lastFrameAsked = -Infinity;
  window.requestAnimationFrame = (handler) => {
    lastFrameAsked = real.now();
    return askForFrame((time) => handler(time + now));
  };
  // Each rule as its script wrote it, since `cssText` may lose a shorthand that holds a var().
  const inserted = new Map(), insertRule = CSSStyleSheet.prototype.insertRule;
  CSSStyleSheet.prototype.insertRule = function (text, ...rest) {
    const index = insertRule.call(this, text, ...rest);
    inserted.set(this.cssRules[index], text);
    return index;
  };
  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection", "WebTransport", "SharedWorker"]) {
    delete window[name];
  }
  window.open = () => null;

  // What Chromium does off the page's thread is open work too.
  const count = (promise) => {
    const done = () => { work--; changes++; };
    work++;
    promise.then(done, done);
    return promise;
  };
  const counted = (owner, name) => {
    const original = owner[name];
    owner[name] = function (...values) { return count(original.apply(this, values)); };
  };
  counted(window, "fetch");
  const send = XMLHttpRequest.prototype.send;
  XMLHttpRequest.prototype.send = function (...values) {
    const open = new Promise((done) => this.addEventListener("loadend", done));
    send.apply(this, values);
    count(open);
  };
  for (const name of ["json", "text", "blob", "arrayBuffer"]) counted(Response.prototype, name);
  for (const name of ["compile", "instantiate"]) counted(WebAssembly, name);

  const watcher = new MutationObserver(() => changes++), attach = Element.prototype.attachShadow;
  const watched = { childList: true, subtree: true, characterData: true };
  watcher.observe(document, watched);
  Element.prototype.attachShadow = function (options) {
    const root = attach.call(this, options);
    watcher.observe(root, watched);
    return root;
  };

  // An observer of our own is told last, so by then the page's have heard what has come into view.
  const Observer = IntersectionObserver;
  const frame = () => new Promise((done) => {
    const observer = new Observer(() => { observer.disconnect(); real.timeout(done); });
    observer.observe(document.documentElement);
    real.timeout(done, ON_THE_WAY);
  });
  const frames = () => [...document.querySelectorAll("iframe")].filter((each) => each.contentDocument);

  async function until(condition, most) {
    const giveUp = real.now() + most;
    while (!condition() && real.now() < giveUp) await new Promise((done) => real.timeout(done, 4));
  }

  const wantedTimers = () => [...timers].filter(([, timer]) =>
    timer.due <= horizon && timer.nesting <= TICKS * (timer.delay < 20 ? 10 : 1));

  // Runs the timers that are due next.
  function tick() {
    const wanted = wantedTimers(), due = wanted.reduce((least, [, timer]) => Math.min(least, timer.due), Infinity);
    for (const [id, timer] of wanted) {
      if (timer.due > due || !timers.has(id)) continue;
      [now, nesting] = [Math.max(now, due), timer.nesting];
      if (timer.repeats) Object.assign(timer, { due: now + Math.max(timer.delay, 4), nesting: nesting + 1 });
      else timers.delete(id);
      try { timer.run(); } catch (error) { reportError(error); }
    }
  }

  function scrollers() {
    const panes = [...document.querySelectorAll("body *")].filter((each) =>
      each.clientHeight > 150 && each.scrollHeight > each.clientHeight + 20 &&
      /auto|scroll/.test(getComputedStyle(each).overflowY));
    return [document.scrollingElement, ...panes.slice(0, 5)]
      .filter((pane) => pane && pane.scrollTop + pane.clientHeight < pane.scrollHeight - 1);
  }

  function openRoots(root) {
    const hosts = [...root.querySelectorAll("*")].filter((each) => each.shadowRoot);
    return hosts.flatMap((host) => [host.shadowRoot, ...openRoots(host.shadowRoot)]);
  }

  // Rules that scripts have put straight into a sheet are in no markup.
  function writeStyles(root) {
    const text = (rules) => rules.map((rule) => inserted.get(rule) ?? rule.cssText).join("\n").replaceAll("</", "<\\/");
    for (const style of root.querySelectorAll("style")) {
      const isEmpty = !style.textContent;
      const rules = [...style.sheet?.cssRules ?? []].filter((rule) => isEmpty || inserted.has(rule));
      if (rules.length) style.textContent += text(rules);
    }
    for (const sheet of root.adoptedStyleSheets) {
      (root.head || root).append(Object.assign(document.createElement("style"), { textContent: text([...sheet.cssRules]) }));
    }
  }

  // Without its scripts, whatever is on its way in would stay as it is now.
  async function endAnimations() {
    const finite = () => document.getAnimations().filter((each) =>
      each.playState === "running" && each.playbackRate && isFinite(each.effect?.getComputedTiming().endTime));
    for (let turn = 0; turn < 2 && (finite().length || real.now() - lastFrameAsked < 100); turn++) {
      now += AHEAD;
      for (const each of finite()) {
        each.finish();
        try {
          if (each.constructor === Animation) each.commitStyles();
        } catch {} // Its element is not shown.
      }
      await frame();
    }
  }

  // A transparent block that takes up room in the flow waits for a script to reveal it.
  function reveal(root) {
    const waiting = [...root.querySelectorAll(":not(a, button, [aria-hidden=true], [aria-hidden=true] *)")].filter((each) => {
      const style = getComputedStyle(each);
      return style.opacity < 0.1 && /static|relative/.test(style.position) && style.display !== "inline" &&
        each.offsetHeight && (each.innerText.trim() || each.matches("img, :has(img)"));
    });
    for (const each of waiting) Object.assign(each.style, { opacity: 1, transform: "none" });
  }

  // What scripts have put into controls, canvases and blobs is in no markup either.
  function writeState(root) {
    for (const each of root.querySelectorAll("input:not([type=hidden], [type=password], [type=file])")) {
      if (/checkbox|radio/.test(each.type)) each.defaultChecked = each.checked;
      else if (each.value !== each.defaultValue) each.defaultValue = each.value;
    }
    for (const each of root.querySelectorAll("textarea")) each.defaultValue = each.value;
    for (const each of root.querySelectorAll("select")) {
      if (each.selectedIndex > 0) for (const option of each.options) option.defaultSelected = option.selected;
    }
    for (const each of [...root.querySelectorAll('canvas, img[src^="blob:"]')].slice(0, PICTURES)) {
      try {
        const copy = document.createElement("canvas");
        [copy.width, copy.height] = [each.naturalWidth ?? each.width, each.naturalHeight ?? each.height];
        copy.getContext("2d").drawImage(each, 0, 0);
        const picture = copy.toDataURL("image/webp", 0.9);
        if (picture.length > LARGEST_PICTURE) continue;
        if (each.src) each.src = picture;
        else Object.assign(each.style, { backgroundImage: `url(${picture})`, backgroundSize: "100% 100%" });
      } catch {} // It has no size, or holds another site's image.
    }
  }

  const NOT_KEPT = `script:not([type="application/ld+json"]), noscript, link[rel=modulepreload],
    link[as=script], link[rel=prefetch], meta[charset], meta[http-equiv=content-type i], base`;

  // Whether it shows nothing but menus, and perhaps asks the reader to wait.
  function isEmpty() {
    const main = document.querySelector("main, [role=main]") || document.body;
    let text = main?.innerText ?? "";
    for (const each of main?.querySelectorAll("nav, header, footer, aside") ?? []) {
      text = text.replace(each.innerText, "");
    }
    const hasMore = main?.querySelector("img, canvas") || openRoots(document).length;
    return /^\s*(loading.{0,20}\s*)?$/i.test(text) && !hasMore;
  }

  window.__spider = {
    tick,
    hasTimers: () => wantedTimers().length > 0,

    // Lets the page work until a frame passes in which nothing happens, and says what is left.
    // `sent` are URLs that have been answered, and whose bytes may still be on their way.
    async rest(sent, hurries) {
      const all = [this, ...frames().map((each) => each.contentWindow.__spider).filter(Boolean)];
      await until(() => sent.every((url) => performance.getEntriesByName(url).length), ON_THE_WAY);
      // Timers that show nothing, such as a counter's, take no frame each.
      for (let turn = 0, before = changes; hurries && turn < 50 && !work && changes === before; turn++) {
        all.forEach((each) => each.tick());
        await null;
      }
      let isBusy = true;
      for (let turn = 0; isBusy && turn < FRAMES; turn++) {
        await until(() => !work && document.readyState === "complete", ON_THE_WAY);
        const before = changes;
        await frame();
        isBusy = work > 0 || changes !== before || document.readyState !== "complete";
      }
      const hasTimers = all.some((each) => each.hasTimers());
      return { isBusy, hasTimers, isEmpty: !hasTimers && isEmpty(), canScroll: !hasTimers && scrollers().length > 0 };
    },

    // Moves on by one screen, or to the end. False if nothing has moved.
    scroll(toEnd) {
      for (const anchor of document.links) links.add(anchor.href); // A long list may drop its rows.
      const moved = scrollers().filter((pane) => {
        const top = pane.scrollTop;
        pane.scrollBy({ top: toEnd ? pane.scrollHeight : pane.clientHeight, behavior: "instant" });
        return pane.scrollTop > top;
      });
      horizon = now + AHEAD / 5;
      return moved.length > 0;
    },

    // The page's markup less its scripts. It spoils the page.
    markup() {
      const base = document.baseURI, shadowRoots = openRoots(document);
      for (const each of frames()) {
        if (/^about:/.test(each.contentDocument.URL) && each.contentDocument.body?.hasChildNodes()) {
          each.srcdoc = each.contentWindow.__spider?.markup() ?? each.contentDocument.documentElement.outerHTML;
        }
      }
      for (const root of [document, ...shadowRoots]) {
        reveal(root);
        writeState(root);
        writeStyles(root);
        for (const each of root.querySelectorAll(NOT_KEPT)) each.remove();
      }
      const head = document.head || document.documentElement, charset = document.createElement("meta");
      charset.setAttribute("charset", "utf-8");
      head.prepend(charset, Object.assign(document.createElement("base"), { href: base }));
      if (shadowRoots.length) { // Pages hide their components until a script has defined them.
        const textContent = ":not(:defined){visibility:inherit!important;opacity:1!important}";
        head.append(Object.assign(document.createElement("style"), { textContent }));
      }
      const top = document.documentElement, tag = top.cloneNode().outerHTML.replace(/<\/html>$/i, "");
      const doctype = document.compatMode === "BackCompat" ? "" : "<!DOCTYPE html>";
      return (doctype + tag + top.getHTML({ shadowRoots }) + "</html>").toWellFormed();
    },

    async result(most) {
      await endAnimations();
      for (const anchor of document.links) links.delete(anchor.href);
      const markup = this.markup();
      return { markup: markup.length > most ? null : markup, links: [...links].slice(0, 100_000) };
    },
  };
})();
