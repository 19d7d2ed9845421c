# A Telegram assistant for one person. Each ${NAME} comes from .env.
data_dir: ~/.local/share/kt-personal
timezone: ${TIMEZONE}  # what "Friday at 9" means, even on a server that keeps UTC

creatures:
  assistant: ./assistant

platforms:
  telegram:
    token: ${TELEGRAM_BOT_TOKEN}
    owners: ${OWNER_ID}
    dms: "off"  # strangers get no answer, and no pairing code

# Voice notes. For a server of your own, add its `base_url`.
transcription:
  model: whisper-1
  api_key: ${SPEECH_API_KEY}

budgets:
  total: {tokens_per_day: 2m}
  exempt: []  # owners are exempt by default, and here no one else spends
