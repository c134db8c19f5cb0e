#include "agent/recall.h"

#define AT_ONCE 64

void bbv_connect_to_node(struct bbv_connection *connection, struct bbv_ledger *ledger, int64_t node)
{
    union bbv_address address;
    int error = bbv_group_address(ledger, node, &address);
    if (error)
        *connection = (struct bbv_connection){.socket.fd = -1, .error = error};
    else
        bbv_connection_open(connection, &address);
}

int64_t bbv_ask_nodes(struct bbv_ledger *ledger, struct bbv_nodes nodes, enum bbv_question question,
                      struct bbv_span span)
{
    struct bbv_group group = bbv_ledger_group(ledger);
    struct bbv_request request = bbv_request_for(&group, question);
    request.span = span;
    struct bbv_connection connections[AT_ONCE];
    int64_t largest = 0;
    int error = 0;
    /* A node is waited for only when its place is needed again, so many work at once. */
    for (int64_t i = 0; i < nodes.count + AT_ONCE; i++) {
        struct bbv_connection *connection = &connections[i % AT_ONCE];
        if (i >= AT_ONCE && (nodes.first + i - AT_ONCE) % nodes.among != nodes.except) {
            /* One silent node is waited for, and not each in turn. */
            connection->error = error == -ETIMEDOUT ? error : connection->error;
            int64_t answer = bbv_connection_close(connection);
            error = bbv_first_error(error, (int)bbv_min(answer, 0));
            largest = bbv_max(largest, answer);
        }
        if (i < nodes.count && (nodes.first + i) % nodes.among != nodes.except) {
            bbv_connect_to_node(connection, ledger, (nodes.first + i) % nodes.among);
            bbv_connection_send(connection, request, NULL);
        }
    }
    return error ? error : largest;
}

int64_t bbv_ask_node(struct bbv_ledger *ledger, int64_t node, enum bbv_question question)
{
    return bbv_ask_nodes(ledger, (struct bbv_nodes){node, 1, node + 1, -1}, question, BBV_NOTHING);
}

static int64_t ask_each(struct bbv_ledger *ledger, enum bbv_question question)
{
    int64_t nodes = bbv_ledger_group(ledger).nodes;
    return bbv_ask_nodes(ledger, (struct bbv_nodes){0, nodes, nodes, -1}, question, BBV_NOTHING);
}

static int64_t lead(struct bbv_ledger *ledger, enum bbv_question question)
{
    bool holding = bbv_ledger_sharing(ledger).holding;
    if (question == BBV_ASK_ALL_END) {
        /* Bytes that are being forwarded can slip past one pass, but they move only once. */
        int64_t end = ask_each(ledger, BBV_ASK_END);
        int64_t again = holding && end >= 0 ? ask_each(ledger, BBV_ASK_END) : end;
        return again < 0 ? again : bbv_max(end, again);
    }
    int64_t result = question == BBV_ASK_ALL_STOP ? ask_each(ledger, BBV_ASK_STOP) : 0;
    if (result < 0)
        return result;
    /* This node knows of every held write that has returned anywhere. */
    holding = bbv_ledger_sharing(ledger).holding;
    if (question == BBV_ASK_ALL_FORWARD)
        return holding ? ask_each(ledger, BBV_ASK_FORWARD) : 0;
    /* Forwarding only speeds the landing up. */
    if (holding && bbv_ledger_signals(ledger)->crumbs &&
        ask_each(ledger, BBV_ASK_FORWARD) == -ETIMEDOUT)
        return -ETIMEDOUT;
    result = ask_each(ledger, BBV_ASK_LAND);
    return holding && result >= 0 ? ask_each(ledger, BBV_ASK_LAND) : result;
}

static int64_t ask_first_node(struct bbv_ledger *ledger, enum bbv_question question)
{
    return bbv_ask_node(ledger, 0, question);
}

static int64_t ask_and_note(struct bbv_ledger *ledger, enum bbv_question question,
                            int64_t (*ask)(struct bbv_ledger *, enum bbv_question))
{
    BBV_REQUIRE(question >= BBV_ASK_ALL_END && question < BBV_QUESTIONS);
    if (question == BBV_ASK_ALL_STOP)
        bbv_group_stop(ledger);
    struct bbv_sharing before = bbv_ledger_sharing(ledger);
    int64_t answer = ask(ledger, question);
    if (answer >= 0 && question != BBV_ASK_ALL_END)
        bbv_group_note(ledger,
                       question == BBV_ASK_ALL_FORWARD ? BBV_ALL_FORWARDED
                       : question == BBV_ASK_ALL_LAND  ? BBV_ALL_LANDED
                                                       : BBV_ALL_STOPPED,
                       &before);
    return answer;
}

int64_t bbv_ask_all(struct bbv_ledger *ledger, enum bbv_question question)
{
    return ask_and_note(ledger, question, ask_first_node);
}

int64_t bbv_lead_all(struct bbv_ledger *ledger, enum bbv_question question)
{
    return ask_and_note(ledger, question, lead);
}
