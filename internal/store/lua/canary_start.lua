-- Starts a change as a canary, whose ID is the token, if it could be applied.
--
-- Its own arguments: the target; the chosen processes, packed; the change's chunks.
-- Returns {'ok', version, event or '', when it started}, {'canary running'}, or why apply would fail.

if isRetry() then return {'ok', before, '', count(redis.call('HGET', canary, 'started'))} end
if running(refID) then return {'canary running'} end
local tried = apply('try')
if tried[1] ~= 'ok' then return tried end

local base, lastWrites = {}, writesOf(names)
for i, key in ipairs(names) do base[2 * i - 1], base[2 * i] = key, lastWrites[i] or '' end
local fields = {'canary', token .. ' ' .. token}
for i, key in ipairs(items(secrets)) do fields[2 * i + 1], fields[2 * i + 2] = 's:' .. key, '1' end

admit(writes, false)
local event = announce('', fields)
redis.call('DEL', canary)
redis.call('HSET', canary, 'id', token, 'started', tostring(now), 'base', pack(base), 'pieces', #extra - 2)
for i = 3, #extra do redis.call('HSET', canary, tostring(i - 3), extra[i]) end
storeTarget(extra[1], extra[2])
keepToken()
recordChange(micros, '', names)
return {'ok', after, event, now}
