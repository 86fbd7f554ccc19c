// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.20;

// Test stand-ins for both versions of the auth-capture escrow and for its
// collectors, which no package ships. They answer the ABI that the official Go
// SDK calls; signatures are checked by the real token and the real Permit2.
// None has a constructor, so their runtime code can be placed at any address.
// Left out: refunds, the re-entrancy guard, and a store of its own for each
// operator (the escrow holds the funds itself).

struct PaymentInfo {
    address operator;
    address payer;
    address receiver;
    address token;
    uint120 maxAmount;
    uint48 preApprovalExpiry;
    uint48 authorizationExpiry;
    uint48 refundExpiry;
    uint16 minFeeBps;
    uint16 maxFeeBps;
    address feeReceiver;
    uint256 salt;
}

interface IEscrowedToken {
    function balanceOf(address) external view returns (uint256);
    function transfer(address, uint256) external returns (bool);
    function receiveWithAuthorization(address, address, uint256, uint256, uint256, bytes32, bytes calldata) external;
}

abstract contract Escrow {
    struct State { bool collected; uint120 capturable; uint120 refundable; }

    mapping(bytes32 => State) public paymentState;

    event PaymentAuthorized(bytes32 indexed hash, PaymentInfo info, uint256 amount, address collector);
    event PaymentCaptured(bytes32 indexed hash, uint256 amount);
    event PaymentVoided(bytes32 indexed hash, uint256 amount);
    event PaymentReclaimed(bytes32 indexed hash, uint256 amount);

    error InvalidSender(address, address);
    error ZeroAmount();
    error ExceedsMaxAmount(uint256, uint256);
    error AfterPreApprovalExpiry(uint48, uint48);
    error InvalidExpiries(uint48, uint48, uint48);
    error InvalidFeeBpsRange(uint16, uint16);
    error ZeroFeeReceiver();
    error InvalidFeeReceiver(address, address);
    error TokenCollectionFailed();
    error PaymentAlreadyCollected(bytes32);
    error AfterAuthorizationExpiry(uint48, uint48);
    error BeforeAuthorizationExpiry(uint48, uint48);
    error InsufficientAuthorization(bytes32, uint256, uint256);
    error ZeroAuthorization(bytes32);

    modifier only(address sender) {
        require(msg.sender == sender, InvalidSender(msg.sender, sender));
        _;
    }

    function getHash(PaymentInfo memory info) public view returns (bytes32) {
        bytes32 kind = keccak256(
            "PaymentInfo(address operator,address payer,address receiver,address token,uint120 maxAmount,"
            "uint48 preApprovalExpiry,uint48 authorizationExpiry,uint48 refundExpiry,uint16 minFeeBps,uint16 maxFeeBps,"
            "address feeReceiver,uint256 salt)"
        );
        return keccak256(abi.encode(block.chainid, address(this), keccak256(abi.encode(kind, info))));
    }

    function getTokenStore(address) external view returns (address) {
        return address(this);
    }

    function authorize(PaymentInfo memory info, uint256 amount, address collector, bytes memory data) external {
        emit PaymentAuthorized(collect(info, amount, collector, data), info, amount, collector);
    }

    function void(PaymentInfo memory info) external only(info.operator) {
        emit PaymentVoided(getHash(info), giveBack(info));
    }

    function reclaim(PaymentInfo memory info) external only(info.payer) {
        uint48 time = uint48(block.timestamp);
        require(time >= info.authorizationExpiry, BeforeAuthorizationExpiry(time, info.authorizationExpiry));
        emit PaymentReclaimed(getHash(info), giveBack(info));
    }

    function collect(PaymentInfo memory info, uint256 amount, address collector, bytes memory data)
        internal only(info.operator) returns (bytes32 hash)
    {
        hash = getHash(info);
        uint48 time = uint48(block.timestamp);
        require(amount > 0, ZeroAmount());
        require(amount <= info.maxAmount, ExceedsMaxAmount(amount, info.maxAmount));
        require(time < info.preApprovalExpiry, AfterPreApprovalExpiry(time, info.preApprovalExpiry));
        require(
            info.preApprovalExpiry <= info.authorizationExpiry && info.authorizationExpiry <= info.refundExpiry,
            InvalidExpiries(info.preApprovalExpiry, info.authorizationExpiry, info.refundExpiry)
        );
        require(info.minFeeBps <= info.maxFeeBps && info.maxFeeBps <= 10_000, InvalidFeeBpsRange(info.minFeeBps, info.maxFeeBps));
        require(!paymentState[hash].collected, PaymentAlreadyCollected(hash));
        paymentState[hash] = State(true, uint120(amount), 0);

        uint256 before = IEscrowedToken(info.token).balanceOf(address(this));
        Collector(collector).collect(info, amount, data);
        require(IEscrowedToken(info.token).balanceOf(address(this)) == before + amount, TokenCollectionFailed());
    }

    function payOut(PaymentInfo memory info, uint256 amount, uint256 fee, address feeReceiver)
        internal only(info.operator) returns (bytes32 hash)
    {
        hash = getHash(info);
        State storage state = paymentState[hash];
        uint48 time = uint48(block.timestamp);
        require(amount > 0, ZeroAmount());
        require(time < info.authorizationExpiry, AfterAuthorizationExpiry(time, info.authorizationExpiry));
        require(amount <= state.capturable, InsufficientAuthorization(hash, state.capturable, amount));
        require(info.feeReceiver == address(0) || info.feeReceiver == feeReceiver, InvalidFeeReceiver(feeReceiver, info.feeReceiver));
        require(fee == 0 || feeReceiver != address(0), ZeroFeeReceiver());
        state.capturable -= uint120(amount);
        state.refundable += uint120(amount);
        if (fee > 0) IEscrowedToken(info.token).transfer(feeReceiver, fee);
        IEscrowedToken(info.token).transfer(info.receiver, amount - fee);
    }

    function giveBack(PaymentInfo memory info) private returns (uint256 amount) {
        bytes32 hash = getHash(info);
        amount = paymentState[hash].capturable;
        require(amount > 0, ZeroAuthorization(hash));
        paymentState[hash].capturable = 0;
        IEscrowedToken(info.token).transfer(info.payer, amount);
    }
}

/// Takes its fee in basis points.
contract EscrowV1_0 is Escrow {
    event PaymentCharged(bytes32 indexed hash, PaymentInfo info, uint256 amount, address collector, uint16 bps, address feeReceiver);

    error FeeBpsOutOfRange(uint16, uint16, uint16);

    function capture(PaymentInfo memory info, uint256 amount, uint16 bps, address feeReceiver) public {
        require(info.minFeeBps <= bps && bps <= info.maxFeeBps, FeeBpsOutOfRange(bps, info.minFeeBps, info.maxFeeBps));
        emit PaymentCaptured(payOut(info, amount, amount * bps / 10_000, feeReceiver), amount);
    }

    function charge(PaymentInfo memory info, uint256 amount, address collector, bytes memory data, uint16 bps, address feeReceiver) external {
        emit PaymentCharged(collect(info, amount, collector, data), info, amount, collector, bps, feeReceiver);
        capture(info, amount, bps, feeReceiver);
    }
}

/// Takes its fee as an amount.
contract EscrowV1_1 is Escrow {
    event PaymentCharged(bytes32 indexed hash, PaymentInfo info, uint256 amount, address collector, uint256 fee, address feeReceiver);

    error FeeAmountOutOfRange(uint256, uint256, uint256);

    function capture(PaymentInfo memory info, uint256 amount, uint256 fee, address feeReceiver) public {
        (uint256 least, uint256 most) = (amount * info.minFeeBps / 10_000, amount * info.maxFeeBps / 10_000);
        require(least <= fee && fee <= most, FeeAmountOutOfRange(fee, least, most));
        emit PaymentCaptured(payOut(info, amount, fee, feeReceiver), amount);
    }

    function charge(PaymentInfo memory info, uint256 amount, address collector, bytes memory data, uint256 fee, address feeReceiver) external {
        emit PaymentCharged(collect(info, amount, collector, data), info, amount, collector, fee, feeReceiver);
        capture(info, amount, fee, feeReceiver);
    }
}

abstract contract Collector {
    /// The nonce is made by the escrow that calls, so a signature serves that one alone.
    function collect(PaymentInfo memory info, uint256 amount, bytes memory signature) external {
        require(msg.sender == 0xf96815976523E00e65Be8f34cA5e64b4f41EB19c || msg.sender == 0xBdEA0D1bcC5966192B070Fdf62aB4EF5b4420cff);
        address payer = info.payer;
        info.payer = address(0);
        pull(info, payer, Escrow(msg.sender).getHash(info), amount, signature);
    }

    function pull(PaymentInfo memory info, address payer, bytes32 nonce, uint256 amount, bytes memory signature) internal virtual;
}

contract EIP3009Collector is Collector {
    function pull(PaymentInfo memory info, address payer, bytes32 nonce, uint256 amount, bytes memory signature) internal override {
        IEscrowedToken token = IEscrowedToken(info.token);
        token.receiveWithAuthorization(payer, address(this), info.maxAmount, 0, info.preApprovalExpiry, nonce, signature);
        token.transfer(msg.sender, amount);
        if (amount < info.maxAmount) token.transfer(payer, info.maxAmount - amount);
    }
}

interface IPlainPermit2 {
    struct Amount { address who; uint256 amount; }
    struct Transfer { Amount permitted; uint256 nonce; uint256 deadline; }

    function permitTransferFrom(Transfer calldata, Amount calldata, address, bytes calldata) external;
}

contract Permit2Collector is Collector {
    function pull(PaymentInfo memory info, address payer, bytes32 nonce, uint256 amount, bytes memory signature) internal override {
        IPlainPermit2(0x000000000022D473030F116dDEE9F6B43aC78BA3).permitTransferFrom(
            IPlainPermit2.Transfer(IPlainPermit2.Amount(info.token, info.maxAmount), uint256(nonce), info.preApprovalExpiry),
            IPlainPermit2.Amount(msg.sender, amount), payer, signature
        );
    }
}
