"use strict";
// On Back a browser puts what was last typed or chosen into the forms, which is not what the page shows.
addEventListener("pageshow", (shown) => shown.persisted && [...document.forms].forEach((form) => form.reset()));
// A page that answers a posted form gets an address, its own or the form's, so that Back and reload need no post.
history.replaceState(null, "", document.querySelector("[data-address]")?.dataset.address ?? location.href);
