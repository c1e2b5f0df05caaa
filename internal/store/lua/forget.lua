-- Removes statuses, unless they have been renewed or tell of the running canary.
--
-- KEYS[7]: the config's statuses.
-- ARGV, after the first three: the bindings' IDs.
-- Returns an empty list.

local statuses = KEYS[7]
local canaryField = running(refID) and '"canary":"' .. refID .. '"'
for i = 4, #ARGV do
  local text = redis.call('HGET', statuses, ARGV[i]) or ''
  local expiry = string.match(text, '^%d+')
  local isTarget = canaryField and string.find(text, canaryField, 1, true)
  if expiry and tonumber(expiry) < now and not isTarget then redis.call('HDEL', statuses, ARGV[i]) end
end
return {}
