-- Makes sure that a config exists and that the given keys are marked secret.
--
-- ARGV, after the first three: the secret keys.
-- Returns {'ok', version, event or '', 1 if a write-back is expected}.

local unmarked = {}
for i = 4, #ARGV do
  if redis.call('HEXISTS', config, 's:' .. ARGV[i]) == 0 then unmarked[#unmarked + 1] = ARGV[i] end
end

local version, event = before, ''
if before == '' or #unmarked > 0 then
  admit(writes, true)
  version, event = after, announce('')
  for _, key in ipairs(unmarked) do redis.call('HSET', config, 's:' .. key, '1') end
end

local loss = redis.call('HMGET', config, 'lost', 'restored')
return {'ok', version, event, (count(loss[1]) > now and not loss[2]) and 1 or 0}
