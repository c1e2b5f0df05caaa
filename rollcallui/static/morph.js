// Makes a part of the page equal to a model of it.

// morphChildren changes as few nodes as it can, so that focus, selections and typed text stay.
// A node with an id is matched by it; what is within one with data-keep is left alone.
export function morphChildren(parent, model) {
  const wanted = new Set([...model.children].map((node) => node.id));
  const named = new Map();
  for (const node of [...parent.children]) {
    if (node.id && wanted.has(node.id)) named.set(node.id, node);
    else if (node.id && !holdsDraft(node)) node.remove();
  }
  const drafts = [...parent.children].filter((node) => holdsDraft(node) && !wanted.has(node.id));
  const after = (node) => (drafts.includes(node) ? after(node.nextSibling) : node);

  let at = after(parent.firstChild);
  const dropOne = () => {
    const gone = at;
    at = after(at.nextSibling);
    gone.remove();
  };
  for (const want of [...model.childNodes]) {
    let have = named.get(want.id);
    if (have) while (at && !at.id) dropOne(); // moving have instead would cost it the focus
    else if (at && !at.id && !want.id && at.nodeName === want.nodeName) have = at;

    if (have && have === at) at = after(at.nextSibling);
    else parent.insertBefore(have ?? want, at);
    if (have) morph(have, want);
  }
  while (at) dropOne();
}

// An open draft outlives even its view, as when the config is deleted or Redis is wiped.
const holdsDraft = (node) => node.id === "draft" && node.childElementCount > 0;

function morph(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep")) return;
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  morphChildren(node, model);
}
