// What was typed or chosen in this window outlasts a reload.

export const remember = (name, value) => sessionStorage.setItem(name, JSON.stringify(value));
export const recall = (name, otherwise) => JSON.parse(sessionStorage.getItem(name)) ?? otherwise;

const fields = [...document.querySelectorAll("[data-draft]")];
const property = (field) => (field.type === "checkbox" ? "checked" : "value");
for (const field of fields) field[property(field)] = recall(field.id, field[property(field)]);
window.addEventListener("pagehide", () => fields.forEach((field) => remember(field.id, field[property(field)])));
