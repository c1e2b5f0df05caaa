-- Reads a config's canary, without its change. It writes nothing.
--
-- ARGV, after the first three: the one process to look for among the chosen, or '' for all.
-- Returns {the reference or ''} if none is running, or {the reference, when it started, target,
--       number of chunks, chosen processes}.

if not running(refID) then return {canaryRef or ''} end

local chosen = {}
if ARGV[4] == '' then
  for i, field in ipairs(chosenFields()) do chosen[i] = string.sub(field, 3) end
elseif redis.call('HEXISTS', canary, 'p:' .. ARGV[4]) == 1 then
  chosen[1] = ARGV[4]
end
local stored = redis.call('HMGET', canary, 'started', 'target', 'pieces')
return {canaryRef, stored[1] or '', stored[2] or '', stored[3] or '', chosen}
