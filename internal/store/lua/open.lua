-- Makes sure that a config exists and that the given keys are marked secret,
-- if the Redis user may write it.
--
-- ARGV, after the first three: the secret keys.
-- Returns {'ok', version, event or '', 1 if a write-back is expected, 1 if the user may not write}.

local marks = {}
for i = 4, #ARGV do
  if redis.call('HEXISTS', config, 's:' .. ARGV[i]) == 0 then
    marks[#marks + 1] = 's:' .. ARGV[i]
    marks[#marks + 1] = '1'
  end
end

local version, event = before, ''
local mayWrite = allowed('HSET', config, 'v', '')
if mayWrite and (before == '' or #marks > 0) then
  admit(writes, true)
  version, event = after, announce('', marks)
end

local loss = redis.call('HMGET', config, 'lost', 'restored')
return {'ok', version, event, (count(loss[1]) > now and not loss[2]) and 1 or 0, mayWrite and 0 or 1}
