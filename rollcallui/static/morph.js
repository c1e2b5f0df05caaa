// Makes a part of the page equal to a model of it.

// On a form that has an input named "id", node.id is that input, so this reads the attribute.
const idOf = (node) => node.getAttribute?.("id");

// morphChildren changes as few nodes as it can, so that focus, selections and typed text stay.
// A node with an id is matched by it; what is within one with data-keep is left alone.
export function morphChildren(parent, model) {
  const wanted = new Set([...model.children].map((node) => idOf(node)));
  const named = new Map();
  for (const node of [...parent.children]) {
    if (idOf(node) && wanted.has(idOf(node))) named.set(idOf(node), node);
    else if (idOf(node) && !holdsDraft(node)) node.remove();
  }
  const drafts = [...parent.children].filter((node) => holdsDraft(node) && !wanted.has(idOf(node)));
  const after = (node) => (drafts.includes(node) ? after(node.nextSibling) : node);

  let at = after(parent.firstChild);
  const dropOne = () => {
    const gone = at;
    at = after(at.nextSibling);
    gone.remove();
  };
  for (const want of [...model.childNodes]) {
    let have = named.get(idOf(want));
    if (have) while (at && !idOf(at)) dropOne(); // moving the matched node up instead would take its focus away
    else if (at && !idOf(at) && !idOf(want) && at.nodeName === want.nodeName) have = at;

    if (have && have === at) at = after(at.nextSibling);
    else parent.insertBefore(have ?? want, at);
    if (have) morph(have, want);
  }
  while (at) dropOne();
}

// An open draft outlives even its view, as when the config is deleted or Redis is wiped.
const holdsDraft = (node) => idOf(node) === "draft" && node.childElementCount > 0;

function morph(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep")) return;
  // aria-busy is the page's own mark on a form that is being sent, so no model has it.
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name) && name !== "aria-busy") node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  morphChildren(node, model);
}
