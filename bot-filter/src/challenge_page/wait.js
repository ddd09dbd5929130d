// Unlike the page's own refresh, a reload keeps the fragment of the address.
setTimeout(function () {
  location.reload();
}, document.getElementById("status").getAttribute("data-delay") * (1 + Math.random() / 2));
// The pass was accepted, so the tries that led to it were no failures.
sessionStorage.removeItem("bot-filter-pass");
