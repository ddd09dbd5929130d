// Finds the nonce, sets the cookie and reloads. It is ES5 with its own SHA-256, because old browsers
// lack newer syntax, and plain HTTP has no crypto.subtle. Lines of comment and indents are not sent.
(function () {
  var NAME = "bot-filter-pass";
  var status = document.getElementById("status"), form = document.forms[0];
  var started = Date.now(), token = data("token"), before = cookie(), tries = earlierTries();

  function data(name) {
    return status.getAttribute("data-" + name);
  }

  function cookie() {
    return document.cookie.split("; ").filter(function (each) {
      return each.indexOf(NAME + "=") == 0;
    }).join();
  }

  // The site's own page cannot say that a pass worked, so only a try that has just ended counts.
  function earlierTries() {
    try {
      var stored = JSON.parse(sessionStorage.getItem(NAME));
      sessionStorage.removeItem(NAME);
      return stored && started - stored.at < 30000 ? stored.tries : 0;
    } catch (error) {
      return 0;
    }
  }

  function offerTheButton() {
    status.textContent = "";
    form.hidden = false;
  }

  // With no storage the tries cannot be counted, so the error leads to the button and not to a loop.
  function reload() {
    setTimeout(function () {
      sessionStorage.setItem(NAME, JSON.stringify({ tries: tries + 1, at: Date.now() }));
      location.reload();
    }, started + Number(data("delay")) - Date.now());
  }

  // SHA-256's constants are the fractions of the roots of the first primes.
  var initial = [], constants = [], words = [];
  for (var number = 2; constants.length < 64; number++) {
    for (var divisor = 2; number % divisor; divisor++) {}
    if (divisor == number) {
      initial.push(Math.sqrt(number) % 1 * 4294967296 | 0);
      constants.push(Math.pow(number, 1 / 3) % 1 * 4294967296 | 0);
    }
  }

  function rotate(word, bits) {
    return word >>> bits | word << 32 - bits;
  }

  // Takes in one block of text. Only the last block has the message's length in bits.
  function compress(state, text, length) {
    var a = state[0], b = state[1], c = state[2], d = state[3];
    var e = state[4], f = state[5], g = state[6], h = state[7], i, x, y;
    for (i = 0; i < 16; i++) words[i] = i == 15 ? length : 0;
    for (i = 0; i < text.length; i++) words[i >> 2] |= text.charCodeAt(i) << 24 - i % 4 * 8;
    for (i = 0; i < 64; i++) {
      if (i >= 16) {
        x = words[i - 15];
        y = words[i - 2];
        x = rotate(x, 7) ^ rotate(x, 18) ^ x >>> 3;
        y = rotate(y, 17) ^ rotate(y, 19) ^ y >>> 10;
        words[i] = words[i - 16] + x + words[i - 7] + y | 0;
      }
      x = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (e & f ^ ~e & g) + constants[i] + words[i] | 0;
      y = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + (a & b ^ a & c ^ b & c) | 0;
      h = g; g = f; f = e; e = d + x | 0; d = c; c = b; b = a; a = x + y | 0;
    }
    var result = [a, b, c, d, e, f, g, h];
    for (i = 0; i < 8; i++) result[i] = result[i] + state[i] | 0;
    return result;
  }

  // It pauses now and then, so that a slow device stays usable and sees another tab's pass.
  function search(state, nonce) {
    var pause = Date.now() + 200, spare = 32 - data("bits"), end;
    for (;; nonce++) {
      end = "." + nonce;
      if (compress(state, end + "\x80", (token.length + end.length) * 8)[0] >>> spare == 0) break;
      if (nonce % 256 == 0 && Date.now() > pause) {
        return cookie() == before ? setTimeout(function () { search(state, nonce + 1); }) : reload();
      }
    }
    if (cookie() == before) {
      document.cookie = NAME + "=" + token + end + "; Max-Age=" + data("lifetime") +
        "; Path=/; SameSite=Lax" + (location.protocol == "https:" ? "; Secure" : "");
    }
    if (cookie() == before) status.textContent = data("cookies");
    else reload();
  }

  if (tries >= 2) {
    status.textContent = data("rejected");
    return;
  }
  window.onerror = offerTheButton;
  form.hidden = true;
  status.textContent = data("working");
  // A pass that the request did not carry has come from another tab, and must not be replaced.
  if (before && data("carried") == "0") reload();
  else search(compress(initial, token, 0), 0);
})();
