"use strict";
// On Back a browser puts what was last typed or chosen into the forms, which is not what the page shows.
addEventListener("pageshow", (shown) => shown.persisted && [...document.forms].forEach((form) => form.reset()));
// A page that answers a posted form gets an address of its own, so that Back and reload lead to it again.
const { address } = document.querySelector("[data-address]")?.dataset ?? {};
if (address) history.replaceState(null, "", address);
