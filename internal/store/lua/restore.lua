-- Writes back what Redis lost of a config. The caller has merged its copy with
-- what Redis holds now.
--
-- ARGV, after the first three: the version that it merged with; the counter of
--       the next version; '1' to start the history again; '1' if the config is a
--       removed one; the fields to set, each with its value, packed; the fields to
--       delete, packed; the revision of the first history entry; the entries, each
--       with its size.
-- Returns {'ok', version} or {'conflict'}.

requireWriter(config)
if before ~= ARGV[4] then return {'conflict'} end

local span = historySpan()
if ARGV[6] == '1' then span = {} end
after = string.match(after, '^1%.%w+%.') .. ARGV[5] .. '.' .. token

admit(writes, true)
announce('', items(ARGV[8]))
inParts('HDEL', config, items(ARGV[9]))
recordChange(micros, redis.call('HGET', config, 'revision') or '', {})
if ARGV[7] == '1' then -- a binding's next status lists it again
  redis.call('SREM', index, name)
  redis.call('DEL', history)
  return {'ok', after}
end
-- The bindings' statuses may be lost too. Those who wait for them give them a moment.
if ARGV[11] then redis.call('HSET', config, 'lost', now + 1000) end
for i = 11, #ARGV, 2 do
  remember(span, tonumber(ARGV[10]) + (i - 11) / 2, ARGV[i], tonumber(ARGV[i + 1]))
end
return {'ok', after}
