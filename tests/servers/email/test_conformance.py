"""The conformance suite on a real Dovecot, as far as it applies to mail."""

from tests.servers.conformance import conformance_tests

ROOMS = "mail has no rooms"
EDITS = "a mail cannot be edited"
REACTIONS = "mail has no reactions"
BUTTONS = "mail has no buttons"
OWN = "a turn is one mail, so test_mail.py has its own form of this"

globals().update(
    conformance_tests(
        test_in_a_room_a_mention_is_answered_and_chatter_is_not=ROOMS,
        test_a_quoted_message_reaches_the_model=ROOMS,
        test_a_threads_past_comes_once_and_later_only_what_was_missed=ROOMS,
        test_200_messages_are_read_in_order_and_the_rest_on_request=ROOMS,
        test_only_what_all_of_a_sessions_readers_may_see_is_read=ROOMS,
        test_a_side_thread_a_fork_or_a_run_reads_no_more_than_its_chat_could=ROOMS,
        test_a_post_elsewhere_needs_its_askers_yes_and_right_and_pings_no_one=ROOMS,
        test_it_steps_back_once_someone_whom_it_called_has_answered=ROOMS,
        test_a_reply_pings_no_crowd=ROOMS,
        test_a_stream_waits_out_a_429_and_ends_with_the_whole_text_once=EDITS,
        test_a_preview_of_tools_and_text_becomes_the_reply_even_after_a_restart=EDITS,
        test_a_message_sent_mid_turn_is_acknowledged_and_steers=REACTIONS,
        test_a_thumb_rates_the_turn_of_that_reply_until_it_is_taken_off=REACTIONS,
        test_an_owners_button_lets_a_stranger_in_after_a_restart=BUTTONS,
        test_a_bystanders_press_changes_nothing=BUTTONS,
        test_refused_markup_is_sent_again_as_plain_text="each mail has a plain part already",
        test_a_long_reply_is_split_and_nothing_of_it_is_lost=OWN,
        test_replies_wait_out_an_unreachable_platform=OWN,
    )
)
